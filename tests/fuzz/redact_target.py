"""A planted secret never survives, a second pass finds no more, and the fast path equals the plain search."""

from pathlib import Path

from choices import Choices, by_chance, in_bounded_time, long_run, text_of

from dreamd.text.clean import clean
from dreamd.text.redact import redact, redact_by_search

VALUE = "Zq7vK2mXw9Lp4Rt8Bn3Hs6Jd1Fc5Gy0Ae"
_PREFIXES = (
    "sk- sk_live_ rk_test_ whsec_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ hf_ npm_ gsk_ dop_v1_ shpat_ lin_api_ sbp_ ntn_ "
    "glpat- pypi- xai- pplx- tskey- GOCSPX- xoxb- xapp- AIza ya29. hvs. AGE-SECRET-KEY- 12345678:AA 123456789:AA "
    "1234567890:AA eyJhbGciOiJIUzI1.eyJzdWIiOiIx. SG.0123456789abcdef."
).split()
_PASSWORDS = "password|passwd|passphrase|passcode|Passwort|contraseña|mot de passe|senha|пароль|密码|パスワード".split(
    "|"
)
_KEYS = (
    "secret|token|credentials|api key|access_key|private-key|licence key|signingkey|encryption key|account key|bearer"
).split("|")
_PLACES = (
    "postgres://ana:{}@db/shop|Authorization: Basic {}|hooks.slack.com/services/{}|discord.com/api/webhooks/{}|"
    "curl -u ana:{}|mysql -p{}|sshpass -p {}|DB_PASS={}|DB_PWD={}|pw: {}|pwd is {}|STRIPE_KEY={}|the key is {}|"
    "x?sig={}|x&sig={}|-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----"
).split("|")
_CARDS = ("4111 1111 1111 1111", "5555555555554444", "5105-1051-0510-5100", "378282246310005", "6011111111111117")
# A way to say it, and the secret.
PLANTED = [
    *((prefix + "{}", VALUE) for prefix in _PREFIXES),
    *((name + link + "{}", VALUE) for name in (*_PASSWORDS, *_KEYS) for link in (" is ", "=", ": ")),
    *((place, VALUE) for place in _PLACES),
    *(("{}", card) for card in _CARDS),
    *((place, "73914628") for place in ("my pin is {}", "PIN: {}", "pin={}")),
    *((prefix + "{}", "Q7ZK2MXW9LP4RT8B") for prefix in ("AKIA", "ASIA")),
    ("dreamd_{}", "5e0c" * 16),
]
WORDS = [
    *_PREFIXES,
    *_PASSWORDS,
    *_KEYS,
    *_CARDS,
    *(place.format("") for place in _PLACES),
    *"is was for of the to now changed 's = : := => 是 \" ' ` key pin 1234 hunter2 $HOME [secret] @host ://".split(),
    *("aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF", "-----BEGIN PRIVATE KEY-----", "-----END X-----", "curl", "mysql", "-p"),
    *("<private>", "</private>", "login is", "a / b", "**", "|", "is my password", "hasło", "<password>", "</", "set"),
    *("paſſword is ", "pİn is 1234", "prıvate key ", "to\u212aen ", "ПАРᲂЛЬ: "),
]


def check(data: bytes, scratch: Path) -> None:
    choose = Choices(data)
    place, secret = choose.PickValueInList(PLANTED)
    before = long_run(choose, WORDS) if by_chance(data, 500) else text_of(choose, WORDS)
    gap = choose.PickValueInList([" ", "\n", ". ", ", "])
    raw = f"{before}{gap}{place.format(secret)}{gap}{text_of(choose, WORDS)}"
    # Linear, but each "token:" in a run of them is followed by a value of 5,000 characters to judge.
    with in_bounded_time(raw, most_seconds=8):
        redacted = redact(text := clean(raw))
    assert "\0" not in text and text.encode(), ascii(raw)
    assert redact(raw) == redact_by_search(raw), f"the fast path differs: {raw!a}"
    assert secret not in redacted or secret not in text or secret in text.replace(secret, "", 1), (
        f"the secret survives: {text[-400:]!a} -> {redacted[-400:]!a}"
    )
    assert redact(redacted) == redacted, f"a second pass finds more: {text[-400:]!a}"
