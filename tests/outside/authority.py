"""A time-stamping authority made with `openssl ts`."""

import subprocess

KEYS = {
    "rsa": ["-newkey", "rsa:2048"],
    "p256": ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"],
    "p384": ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-384"],
}
CONFIG = """
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:true
[stamping]
extendedKeyUsage = critical, timeStamping
[tsa]
default_tsa = own
[own]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
certs = tsa.pem
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256, sha512
ess_cert_id_alg = sha256
"""


def openssl(folder, *args, input=None):
    ran = subprocess.run(["openssl", *args], cwd=folder, input=input, capture_output=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


class Authority:
    def __init__(self, folder, kind="p256", settings=""):
        self.folder, self.ca = folder, folder / "ca.pem"
        folder.mkdir()
        (folder / "config").write_text(CONFIG + settings)
        (folder / "serial").write_text("01\n")
        new = ["req", "-x509", "-config", "config", "-nodes", *KEYS[kind]]
        for name, rest in [
            ("ca", ["ca"]),
            ("tsa", ["stamping", "-CA", "ca.pem", "-CAkey", "ca.key"]),
        ]:
            files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
            openssl(folder, *new, *files, "-subj", f"/CN=test {name}", "-extensions", *rest)

    def __call__(self, path, query):
        (self.folder / "query").write_bytes(query)
        return 200, openssl(self.folder, "ts", "-reply", "-config", "config", "-queryfile", "query")

    def stamp(self, anchor, *flags):
        query = openssl(self.folder, "ts", "-query", "-data", anchor, *flags)
        anchor.with_name(f"{anchor.name}.tsr").write_bytes(self("/", query)[1])
