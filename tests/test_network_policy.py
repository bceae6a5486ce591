"""The policy as a function of an address. No test here sends anything beyond loopback."""

import socket
from ipaddress import ip_address

import pytest

from codeact import ConfigError, Sandbox
from codeact.runtime.network.policy import Policy
from tests.support.needs import need_backend
from tests.support.web import Site

GUARDED = (
    "127.0.0.1 127.9.9.9 ::1 0.0.0.0 :: 0.1.2.3 169.254.169.254 fe80::1 ::ffff:127.0.0.1 64:ff9b::a9fe:a9fe 224.0.0.1"
)
PUBLIC = ip_address("192.0.2.77")


@pytest.mark.parametrize("address", [*GUARDED.split(), socket.gethostbyname(socket.gethostname())])
def test_guarded_address_is_closed_whatever_name_leads_to_it(address):
    assert not Policy(True, ["*.example.org"]).allows("a.example.org", ip_address(address), 80)


@pytest.mark.parametrize(
    ("rules", "name", "port", "is_allowed"),
    [
        ([], "example.org", 443, False),
        (["Example.ORG"], "example.org", 443, True),
        (["example.org"], "example.org.test", 443, False),
        (["example.org:80"], "example.org", 443, False),
        (["*.example.org"], "a.b.example.org", 443, True),
        (["*.example.org"], "badexample.org", 443, False),
        (["192.0.2.77:22"], "192.0.2.77", 22, True),
    ],
)
def test_none_with_a_list_is_an_allow_list(rules, name, port, is_allowed):
    assert Policy(False, rules).allows(name, PUBLIC, port) == Policy(False, rules).may_resolve(name, port) == is_allowed
    assert Policy(True, rules).allows(name, PUBLIC, port)


@pytest.mark.parametrize(
    "setting", [{"sandbox.allow_hosts": "http://a/b"}, {"sandbox.publish": 70000}, {"sandbox.volumes": "a"}]
)
def test_bad_value_gets_an_example(workspace, setting):
    with pytest.raises(ConfigError, match="such as"):
        Sandbox(settings=setting)


def test_hosts_own_proxy_is_used_and_its_password_stays_out(workspace, monkeypatch):
    need_backend("bubblewrap")
    with Site({"http://192.0.2.77:80/page": "Through the proxy"}) as proxy:
        monkeypatch.setenv("http_proxy", f"http://user:hunter2@127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "")
        with Sandbox(backend="bubblewrap") as box:
            assert (
                "Through" in box.python("import urllib.request as u; u.urlopen('http://192.0.2.77/page').read()").text
            )
            assert "hunter2" not in box.bash("env").output
    assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic dXNlcjpodW50ZXIy"
