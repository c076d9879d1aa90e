import pytest

from proxy.base.secrets.command import scrubbed_command, scrubbed_evidence
from proxy.store.recording.masking import mask_text


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("--db=postgresql://u:pw@h/db", "--db=postgresql://u:[removed]@h/db"),
        ("curl 'http://u:p@w@h:80/' x", "curl 'http://u:[removed]@h:80/' x"),
        ("redis://:pw@h", "redis://:[removed]@h"),
        ("http://h:8080/a@b", "http://h:8080/a@b"),
        ("http://h:8080?to=a@b", "http://h:8080?to=a@b"),
        ("ssh://git@h:22/repo", "ssh://git@h:22/repo"),
    ],
)
def test_a_password_in_a_url_is_removed_from_a_command_however_short(typed, kept):
    assert scrubbed_command(["agent", typed], []) == ["agent", kept]


@pytest.mark.parametrize("token", ["ghp_" + "Zq8vK2mW9x" * 4, "3f9a1c07e5b2486d" * 2])
@pytest.mark.parametrize("login", ["@@", "@@:", "@@:x-oauth-basic", "me:@@"])
def test_a_token_goes_from_either_half_of_a_login(token, login):
    masked = mask_text(f"git clone https://{login.replace('@@', token)}@host/repo")
    assert token not in masked
    assert masked.endswith("@host/repo")
    assert mask_text(masked) == masked  # or a recording would be refused for a secret that is left


@pytest.mark.parametrize(
    ("printed", "kept"),
    [
        ("cannot connect: password=swordfish host=db", "cannot connect: password=[removed] host=db"),
        ("PGPASSWORD=pw", "PGPASSWORD=[removed]"),
        ("db://me:x@host", "db://me:[removed]@host"),
        ("> login(password=given, token=token)", "> login(password=given, token=token)"),
        ("+    password=self.password\n", "+    password=self.password\n"),
    ],
)
def test_a_password_is_removed_from_what_a_check_printed_and_code_stays(printed, kept):
    assert scrubbed_evidence(printed, []) == kept
