import click

from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import minute, print_json
from dreamd.errors import UsageError
from dreamd.scopes import DEFAULT_SCOPE, person_of
from dreamd.store import tables
from dreamd.store.tokens import Token, add_token, checked_name, load_tokens, revoke_token


@click.command()
@click.argument("action", type=click.Choice(["list", "add", "revoke"], case_sensitive=False), default="list")
@click.argument("name", required=False)
@click.option("--agent", is_flag=True, help="For add: it acts as the agent NAME, and cannot decide for the person.")
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, action: str, name: str | None, agent: bool, scope: str | None, as_json: bool) -> None:
    """A token reaches all scopes of one person: the one that --scope names, else `me`. Its secret is shown once."""
    if (action == "list") != (name is None):
        raise UsageError("add and revoke take the token's name, and list takes none")
    person = scope or DEFAULT_SCOPE
    if person != person_of(person):
        raise UsageError(f"a token is for a whole person, as in --scope {person_of(person)}")
    secret = None
    with cli.open_store(writes=action != "list") as store, store.transaction() as connection:
        if action == "add":
            token = Token(person, checked_name(name or ""), agent, cli.now)
            secret = add_token(connection, token)
        elif action == "revoke":
            revoke_token(connection, person, checked_name(name or ""))
        tokens = load_tokens(connection, *([tables.tokens.c.person == scope] if scope else []))
    if as_json:
        print_json(vars(token) | {"token": secret} if secret else list(map(vars, tokens)))
    elif secret:
        click.echo(secret)
    else:
        lines = [
            f"{each.person}  {each.name}  as {'an agent' if each.agent else 'the person'}  "
            + minute(each.created_at, cli.settings.zone)
            for each in tokens
        ]
        click.echo("\n".join(lines) or "No tokens.", err=not tokens)
