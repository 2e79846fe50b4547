"""Real nginx with deploy/nginx.conf, on a free loopback port."""

import contextlib
import socket
import ssl
import subprocess
from pathlib import Path

import trustme

from harness.programs import program
from harness.waiting import eventually, free_port

DEPLOY = Path(__file__).parents[1] / "deploy"

# What a distribution's nginx.conf provides.
AROUND = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    {}
}}
"""


def is_listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@contextlib.asynccontextmanager
async def nginx(directory, first, second):
    """Before the nodes at these two URLs. Yields its own URL, and a TLS context that trusts it."""
    port, authority, tls = free_port(), trustme.CA(), ssl.create_default_context()
    authority.configure_trust(tls)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        directory / "pem"
    )
    example = (DEPLOY / "nginx.conf").read_text()
    for theirs, ours in {
        "127.0.0.1:8000": first.removeprefix("http://"),
        "127.0.0.1:8001": second.removeprefix("http://"),
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/talkway/fullchain.pem": "pem",
        "/etc/ssl/talkway/key.pem": "pem",
    }.items():
        assert theirs in example
        example = example.replace(theirs, ours)
    (directory / "nginx.conf").write_text(AROUND.format(example))
    process = subprocess.Popen(
        [program("nginx"), "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
    )
    try:
        await eventually(lambda: is_listening(port) or process.poll())
        yield f"https://127.0.0.1:{port}", tls
    finally:
        process.kill()
        process.wait()
