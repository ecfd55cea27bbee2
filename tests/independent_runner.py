"""Enrolls and claims with PyPI's http-message-signatures, from docs/protocol.md alone. Prints the lease."""

import base64
import hashlib
import json
import secrets
import sys
from pathlib import Path
from typing import Any

import requests
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from http_message_signatures import HTTPMessageSigner, HTTPSignatureKeyResolver, algorithms

KEY = Ed25519PrivateKey.generate()


class OneKey(HTTPSignatureKeyResolver):
    def resolve_private_key(self, key_id: str) -> Ed25519PrivateKey:
        return KEY


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


PUBLIC_KEY = base64url(KEY.public_key().public_bytes_raw())
JWK = json.dumps({"crv": "Ed25519", "kty": "OKP", "x": PUBLIC_KEY}, separators=(",", ":"))


def post(url: str, document: dict[str, Any]) -> Any:
    body = json.dumps(document).encode()
    request = requests.Request("POST", url, data=body).prepare()
    HTTPMessageSigner(signature_algorithm=algorithms.ED25519, key_resolver=OneKey()).sign(
        request,
        body=body,
        key_id=base64url(hashlib.sha256(JWK.encode()).digest()),
        nonce=secrets.token_hex(16),
        covered_component_ids=("content-digest", "@authority", "@target-uri", "@method"),
    )
    response = requests.Session().send(request, timeout=30)
    if not response.ok:
        sys.exit(response.text)
    return response.json()


if __name__ == "__main__":
    server, token_file = sys.argv[1:]
    post(f"{server}/runner/v1/enroll", {"token": Path(token_file).read_text().strip(), "public_key": PUBLIC_KEY})
    print(json.dumps(post(f"{server}/runner/v1/claim", {"request_id": "first"})["lease"]))
