"""TLS for the clusters that this product starts, where Dask's configuration requires it."""

from distributed.security import Security


def security_on_loopback() -> Security | None:
    """Keys made for this run: a site's own may be readable on its compute nodes only."""
    return Security.temporary() if Security().require_encryption else None


def security_across_machines() -> Security | None:
    """The site's certificates if it has any, since the workers can then read them too."""
    configured = Security()
    if configured.require_encryption and configured.get_tls_config_for_role("worker")["ca_file"]:
        return configured
    return security_on_loopback()
