"""`pulsar-lite` has neither TLS nor tokens, so a TLS server reads the client's first frame."""

import asyncio
import datetime
import ssl
from contextlib import asynccontextmanager

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.bus.support import bridge, new_pair
from tests.support.wire import until


def self_signed(folder, host):
    """One file with the key and the certificate."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string(f"CN={host}"), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), False)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (file := folder / f"{host}.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
        + builder.sign(key, hashes.SHA256()).public_bytes(pem)
    )
    return str(file)


@asynccontextmanager
async def listening(certificate, trusted_client=None):
    context, frames, greetings = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), [], []
    context.load_cert_chain(certificate)
    context.sni_callback = lambda *_: greetings.append(None)
    if trusted_client:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(trusted_client)

    async def read(reader, writer):
        frames.append(await reader.read(4096))
        writer.close()

    async with await asyncio.start_server(read, "127.0.0.1", 0, ssl=context) as server:
        yield f"pulsar+ssl://localhost:{server.sockets[0].getsockname()[1]}", frames, greetings


async def test_the_token_goes_over_tls_and_its_file_may_be_renewed(config, tmp_path):
    certificate, token = self_signed(tmp_path, "localhost"), tmp_path / "token"
    token.write_text("first-token\n")
    async with (
        listening(certificate) as (url, frames, _),
        bridge(config, url, new_pair(), tls_ca_file=certificate, token_file=str(token)),
    ):
        await until(lambda: frames)
        assert b"first-token" in frames[0]
        token.write_text("second-token")
        await until(lambda: b"second-token" in frames[-1])


async def test_a_client_certificate_and_a_token_from_the_variable(config, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADWATER_PULSAR_TOKEN", "from-the-variable")
    certificate, ours = self_signed(tmp_path, "localhost"), self_signed(tmp_path, "bridge.test")
    files = {"tls_ca_file": certificate, "tls_certificate_file": ours, "tls_key_file": ours}
    async with (
        listening(certificate, trusted_client=ours) as (url, frames, _),
        bridge(config, url, new_pair(), **files),
    ):
        await until(lambda: frames)
        assert b"from-the-variable" in frames[0]


@pytest.mark.parametrize(("host", "trusted"), [("localhost", False), ("other.test", True)])
async def test_a_broker_that_is_not_verified_gets_no_token(
    config, tmp_path, monkeypatch, host, trusted
):
    monkeypatch.setenv("HEADWATER_PULSAR_TOKEN", "secret")
    certificate = self_signed(tmp_path, host)
    async with (
        listening(certificate) as (url, frames, greetings),
        bridge(config, url, new_pair(), tls_ca_file=certificate if trusted else None),
    ):
        await until(lambda: len(greetings) > 1)
    assert frames == []
