"""Labelled secrets and private text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dreamd.text.redact import redact, redact_by_search

KEY = "9f31c07be2d84a65b1e0c7d29a4f8e13"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        *(
            (template, secret)
            for secret in ("Otter58#reed", "otter58reed")
            for template in (
                "- **Admin password**: {}",
                "**Password:** `{}`",
                "Wifi password:\n\n{}\nThanks",
                "password:\n```\n{}\n```",
                "the password is   {}, I think",
                "The password is simply {}.",
                "We changed the password of the old router to {} today",
                "the password I use there is {}",
                "{} is our wifi password.",
                "| Password | {} |",
                "<dbPassword>{}</dbPassword>",
                "Host=db;Uid=app;Pwd={};",
                "The Jenkins login is builder / {}",
                "creds for the wiki: ana, {}",
                "Das Kennwort vom Router lautet {}",
                "Le mot de passe du serveur est {}",
                "La contraseña de la impresora es {}",
                "A senha do roteador é {}",
                "La password del router è {}",
                "Het wachtwoord van de printer is {}",
                "Lösenordet till routern är {}",
                "Adgangskoden til printeren er {}",
                "Reitittimen salasana on {}",
                "Hasło do drukarki to {}",
                "Heslo k tiskárně je {}",
                "Пароль от роутера — {}",
                "Kata sandi printer adalah {}",
                "Mật khẩu máy in là {}",
                "كلمة المرور للطابعة هي {}",
                "打印机的密码是{}。",
                "プリンターのパスワードは{}",
                "프린터 비밀번호는 {}입니다",
                "รหัสผ่านเครื่องพิมพ์คือ {}",
            )
        ),
        ("Yazıcının şifresi {}", "Otter58reed"),
        ("प्रिंटर का पासवर्ड {} है", "Otter58reed"),
        ("| user | password |\n|---|---|\n| ana | {} |", "Otter58#reed"),
        ("The credentials are admin / {}", "swordfish"),
        ("**Password:** {}", "swordfish"),
        ("Password:\n{}", "swordfish"),
        ("Her password is {}.", "Winter(1999)"),
        ("The passphrase is {}.", "green otter in a canoe"),
        ("passphrase: {}", "correct otter canoe stapler"),
        ("my password is {}", "green otter canoe"),
        ("The PIN was changed to {}", "7304"),
        ("**PIN:** {}", "7304"),
        ("{} is my PIN.", "7304"),
        ("**Access key:** {}", KEY),
        ("Token:\n{}", KEY),
        ("| API key | {} |", KEY),
        ("{} is the API key", KEY),
        ("use {} there.", "sk-ab-Lm3Np4Qr5.St6Uv7Wx8Yz9Ab0Cd1"),
        ("pay with {}", "2221 0000 0000 0009"),
    ],
)
def test_a_labelled_secret_goes_and_its_sentence_stays(template, secret):
    assert redact(template.format(secret)) == template.format("[secret]")


@pytest.mark.parametrize(
    "text",
    [
        "Passwords are hashed with Argon2id, and the password hash is PBKDF2-SHA256.",
        "Send the password to Marta, and add a password to protect the page.",
        "The password reset ticket is SHOP-1234, fixed in v2.14.1 by @ana.",
        "The password is actually stored in 1Password.",
        "The password is just too short, and the passphrase is required on every boot.",
        "The password for server01 is in the vault.",
        "The password is mandatory and case-sensitive.",
        "Password:\nSorry, try again.",
        "if not password:\n    return",
        "password = getpass()",
        "password:\n  type: string",
        "| user | password | role |",
        "<password>${env.DB_PASSWORD}</password>",
        "The login is broken since 2026-03-02, see auth/login.py:120 and ana2@example.org.",
        "The credentials are in ~/.aws/credentials.",
        "What is my password? Bitwarden is my password manager.",
        "Das Passwort für server01 ist abgelaufen.",
        "Le mot de passe doit avoir 12 caractères.",
        "Run ssh -i <private key> with <private-ip>, and explain the `<private>` tag.",
    ],
)
def test_talk_about_passwords_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("I row. <private>I owe money.</private> I swim.", "I row.  I swim."),
        ("I earn <PRIVATE>little\n\nenough</Private > a year.", "I earn [secret] a year."),
        ("I row.\n<private>never closed\n\nat all", "I row."),
        ("never opened</private> I row.", "I row."),
        ('<private why="x">a <private>b</private> c</private>', ""),
        ("`<private>` a `</private>`", "`[secret]`"),
    ],
)
def test_private_text_goes(text, left):
    assert redact(text) == left


PIECES = (
    "password|Passwort|login|token|is|my|to|set|:|=|/|**|\n|'|\"|<private>|</private>|`|[secret]|Otter58#reed|a|7304"
)


@given(st.lists(st.tuples(st.sampled_from(PIECES.split("|")), st.sampled_from(["", " ", " "])), max_size=14))
def test_a_second_redaction_changes_nothing(pieces):
    text = "".join(piece + gap for piece, gap in pieces)
    assert redact(redact(text)) == redact(text) == redact_by_search(text)


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("DB_PASS= credentials: Zq7vK2mXw9", "DB_PASS= [secret] [secret]"),
        ("the password is secret: Zq7vK2mXw9.", "the password is [secret] [secret]."),
        ("pw: mot de passe=hunter2 now", "pw: [secret] de passe=[secret] now"),
        ("mysql -ppwd is PIN: 73914628", "mysql -p[secret] is PIN: [secret]"),
        ("pw: password: 4111 1111 1111 1111", "pw: [secret] [secret]"),
        ("the password is secret and long", "the password is [secret] and long"),
    ],
)
def test_a_name_taken_for_a_value_still_announces_its_secret(text, hidden):
    assert redact(text) == hidden
