from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dreamd.models.embedder import PAIRS
from dreamd.text.changes import plain_change
from dreamd.text.clean import clean, one_line, plain
from dreamd.text.dates import absolute_dates
from dreamd.text.pasted import own_words
from dreamd.text.redact import redact
from dreamd.text.words import PASSAGE_LENGTH, passages_of, sentences

TOKEN = "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("connect to mysql://root:{}@db.invalid/x now", "p@ss/w0rd"),
        ("redis://:{}@cache.invalid now", "swordfish"),
        ("my password is {} now", "swordfish"),
        ("The password for the office wifi is {} now", "Blue-Kettle-9"),
        ('the passphrase is "{}" now', "correct horse battery"),
        ("I changed my password to {} now", "$ummer2026!"),
        ("DB_PASSWORD={} now", "butterfly"),
        ("my secret key is {} now", TOKEN),
        ("my password was changed to {} now", "Wyoming"),
        ('{{"client_secret": "{}"}} now', TOKEN),
        ("our API key is {} now", TOKEN),
        ("AWS_SECRET_ACCESS_KEY={} now", "wJalr/K7MDENG+bPxRfi9EXAMPLE"),
        ("Authorization: Bearer {} now", TOKEN),
        ("curl -u admin:{} now", "letmein"),
        ("my PIN is {} now", "4921"),
        ("card {} now", "4111 1111 1111 1111"),
        ("我的密码是{}。now", "kettle88"),
        *[
            ("use {} now", prefix + TOKEN)
            for prefix in ("sk-ant-api03-", "ghp_", "github_pat_", "hf_", "AIza", "xoxb-")
        ],
        ("{} now", f"-----BEGIN RSA PRIVATE KEY-----\n{TOKEN}\n-----END RSA PRIVATE KEY-----"),
    ],
)
def test_a_secret_is_removed_and_its_sentence_kept(template, secret):
    assert redact(template.format(secret)) == template.format("[secret]")


@pytest.mark.parametrize(
    "text",
    [
        "The password is stored in the vault.",
        "Set password=$DB_PASSWORD in the unit.",
        "The token is refreshed hourly, and the primary key is customer_id.",
        "Commit 8e24a4e9214edf84e753675e5c3ebe0f60e15264 broke task-runner-for-the-nightly-build.",
        "See http://localhost:8080/users/@me and ssh://git@host.invalid/x.",
    ],
)
def test_talk_about_secrets_is_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I signed it yesterday.", "I signed it on 2026-03-03."),
        ("Tomorrow morning we launch.", "On the morning of 2026-03-05 we launch."),
        ("It is due by next Friday.", "It is due by 2026-03-06."),
        ("She left last Wednesday.", "She left on 2026-02-25."),
        ("We met three days ago.", "We met on 2026-03-01."),
        ("I moved last year.", "I moved in 2025."),
        ("It ends next month.", "It ends in 2026-04."),
        ("I'm moving in two weeks.", "I'm moving in the week of 2026-03-16."),
        ("In three days, we'll sign.", "On 2026-03-07, we'll sign."),
        ("The lease ends on June 3rd, 2027.", "The lease ends on 2027-06-03."),
    ],
)
def test_relative_dates_count_from_the_day_they_were_said(text, expected):
    assert absolute_dates(text, date(2026, 3, 4)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "We may move port 8080 on the second host.",
        "Tokens expire in 30 days.",
        "The glue will cure in three days.",
        "We will plant oaks, which mature in twenty years.",
        "Call date.today() or `today`.",
        "Payday is the last Friday of the month.",
        'The button says "Order today".',
        "It was due on 30 February 2026.",
    ],
)
def test_what_is_no_date_is_left_alone(text):
    assert absolute_dates(text, date(2026, 3, 4)) == text


@given(st.text(st.characters() | st.sampled_from(". \n?a")))
def test_sentences_are_verbatim_and_lose_nothing(raw):
    text = clean(raw)
    assert all(sentence in text for sentence in sentences(text))
    assert "".join("".join(sentences(text)).split()) == "".join(text.split())


def test_long_text_is_cut_between_sentences():
    text = " ".join(f"Pump {number} was tested at 4.5 bar by Dr. Lee." for number in range(100))
    parts = passages_of(text)
    assert " ".join(parts) == text
    assert all(part.endswith("Lee.") and len(part) <= PASSAGE_LENGTH for part in parts)


@given(st.lists(st.sampled_from([*"*_#<>[]()!\\&~-+=@:. \n1ab", "<b>", "&amp;", "](", "1. "])).map("".join))
def test_markdown_shows_any_text_as_it_is(text):
    tokens = MarkdownIt().enable("strikethrough").parse(f"- {plain(text)} end")
    (inline,) = [token for token in tokens if token.type == "inline"]
    assert len(tokens) == 7
    assert [(child.type, child.content) for child in inline.children] == [("text", one_line(f"{text} end"))]


def test_markdown_keeps_names_readable_and_imports_nothing():
    assert plain("use snake_case in `a<b>` as x@y.invalid, not @~/.ssh/id") == (
        "use snake_case in `a<b>` as x@y.invalid, not \\@~/.ssh/id"
    )


@pytest.mark.parametrize(
    "message",
    [
        "Look:\n```\nAlways pin versions.\n```\nWhy?",
        "```Always pin``` fails.\nWhy?",
        "> Always pin versions.\nWhy?",
        "The reviewer wrote: Always pin versions.\n\nWhy?",
        "## Findings\n\n**High.** Always pin versions, see ci.yml:12. " + "More detail follows. " * 20 + "\n\nWhy?",
    ],
)
def test_pasted_text_is_not_the_speakers_own(message):
    assert "Always" not in own_words(message)
    assert "Why?" in own_words(message)


def test_statements_that_both_hold_are_not_retired():
    pairs = [line.split("\t") for line in PAIRS.read_text(encoding="utf-8").splitlines()]
    apart = [(older, newer) for label, older, newer in pairs if label == "apart"]
    assert not any(plain_change(older, newer, newer) == "surely" for older, newer in apart)


def test_dreamds_own_token_is_hidden():
    assert redact(f"use dreamd_{'5e0c' * 16} for dreamd_export") == "use [secret] for dreamd_export"


@pytest.mark.parametrize(
    "text", ["İİ paſſword is hunter2", "\ud800 PİN: 1234", "ПАРОЛЬ: hunter2", "İ 123456789:AA" + "b" * 30]
)
@pytest.mark.parametrize("lead", ["", "x" * 200_000 + " "], ids=["indexed", "searched"])
def test_odd_letters_and_long_texts_hide_no_secret_from_the_redactor(lead, text):
    assert redact(lead + text).endswith(" [secret]")
