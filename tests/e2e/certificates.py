"""Self-signed certificates."""

import subprocess


def make_certificate(folder, name, kind="DNS"):
    """Writes tls.crt and tls.key for one name, over any that are there, and returns their paths."""
    certificate, key = folder / "tls.crt", folder / "tls.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    command += f" -subj /CN=test -addext subjectAltName={kind}:{name}"
    command += " -addext basicConstraints=critical,CA:FALSE"
    subprocess.run(
        [*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    return certificate, key
