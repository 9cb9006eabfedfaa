"""The steward's changes to the policy, the mapping and the coordinator. Each is logged."""

import hashlib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path

import tomlkit

from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.site.policy import Policy
from hepafed_shared import files
from hepafed_shared.data.parsing.mapping import SiteMapping, mapping_path
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.documents import Identity, Invitation
from hepafed_shared.study.file import typed_value, validated
from hepafed_shared.text import decode


def change_policy(folder: SiteFolder, typed: Mapping[str, str], *, by: str) -> bool:
    """An empty text removes a key. Says whether the lead needs the site's identity again."""
    changes = {key: typed_value(text) if text.strip() else None for key, text in typed.items()}
    with folder.ledger() as ledger, ledger.writing():
        ledger.note_policy(before := folder.settings().policy)  # An edit by hand is not theirs.
        merged, known = before.model_dump() | changes, Policy.model_fields
        wanted = {key: own for key, own in merged.items() if own is not None or key not in known}
        policy = validated(Policy, wanted, "The policy was not changed")
        document = _settings(folder)
        table = document.setdefault("policy", tomlkit.table())
        for key, value in policy.model_dump().items():
            if value is None:
                table.pop(key, None)
            elif value != getattr(before, key):
                table[key] = value
        ledger.note_policy(policy, by=by)
        _replace(folder.settings_file, document.as_string())
    return Identity.read(folder.identity_file) != folder.publish_identity()


def mapping_file(folder: SiteFolder) -> Path:
    """Where the site's mapping is saved: in its usual place, unless that is read-only."""
    settings = folder.settings()
    usual = settings.mapping or Path(str(mapping_path(settings.data)))
    return usual if os.access(usual.parent, os.W_OK) else folder.path / "mapping.toml"


def save_mapping(folder: SiteFolder, text: str, *, by: str) -> Path:
    """Approvals that stand keep their snapshots."""
    settings, path = folder.settings(), mapping_file(folder)
    try:
        validated(SiteMapping, tomllib.loads(text), "The mapping was not saved")
    except tomllib.TOMLDecodeError as error:
        raise HepafedError(f"The mapping was not saved. It is not valid TOML: {error}") from None
    with folder.ledger() as ledger, ledger.writing():
        digest = hashlib.sha256(text.encode()).hexdigest()
        ledger.audit.append("mapping", "", file=str(path), sha256=digest, by=by)
        _replace(path, text)
        if path != (settings.mapping or mapping_path(settings.data)):
            document = _settings(folder)
            document["mapping"] = path.name
            _replace(folder.settings_file, document.as_string())
    return path


def trust(folder: SiteFolder, invitation: Invitation, *, by: str) -> None:
    with folder.ledger() as ledger, ledger.writing():
        if invitation != folder.invitation():
            detail = {"address": invitation.address, "invitation": invitation.fingerprint}
            ledger.audit.append("trusted", "", **detail, by=by)
            folder.trust(invitation)


def _settings(folder: SiteFolder) -> tomlkit.TOMLDocument:
    return tomlkit.parse(decode(folder.settings_file.read_bytes()))


def _replace(path: Path, text: str) -> None:
    """Through a link, and with the permissions that the file had."""
    files.write(
        path.resolve(), text, path.stat().st_mode & 0o777 if path.exists() else files.PUBLIC
    )
