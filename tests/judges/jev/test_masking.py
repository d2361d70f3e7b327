import pytest

from trimtab.judges.jev.masking import masked

SECRET = "Zq7hunterWx"


@pytest.mark.parametrize(
    "template",
    [
        "export OPENAI_API_KEY={}",
        "AWS_SECRET_ACCESS_KEY = {}",
        'password: "two {} words"',
        '{{"client_secret": "{}"}}',
        '{{"command": "curl -d \\"token\\": \\"{}\\""}}',
        "const apiKey = '{}'",
        'dbPassword := "{}"',
        "Authorization: Bearer {}",
        "postgres://admin:{}@db.example/app",
        "login --password {} now",
        "use sk-ant-api03-{} here",
        '"first line\\nghp_{}abcdef"',
        "eyJhbGciOi.{}.signature",
        "-----BEGIN RSA PRIVATE KEY-----\nMIIE\n{}\n-----END RSA PRIVATE KEY-----",
        "-----BEGIN OPENSSH PRIVATE KEY-----\n{}",
        "the value is 81f3a9c0d2e4b6a8c1d3e5f7{}",
    ],
)
def test_a_secret_is_hidden(template):
    assert "hunter" not in masked(template.format(SECRET))


@pytest.mark.parametrize(
    "text",
    [
        "def test_a_function_with_a_rather_long_name_that_is_no_key():",
        "src/trimtab/engine/jev/masking.py:12: TypeError",
        "https://example.org:8080/docs",
        "the token was refused",
    ],
)
def test_ordinary_text_stays(text):
    assert masked(text) == text
