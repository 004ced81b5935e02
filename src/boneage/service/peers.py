"""From the settings to the node's two faces: how it listens, and how it calls a peer."""

from boneage.delivery.sender import Send, Sender
from boneage.dicom_node.peer import Peer
from boneage.dicom_node.receiver import Listening
from boneage.dicom_node.tls import Tls
from boneage.dicom_node.web import WebPeer
from boneage.errors import InputError
from boneage.settings import Settings
from boneage.settings.address import WebService, parse_address


def peer_at(settings: Settings, written: str) -> Peer | WebPeer:
    try:
        address = parse_address(written)
    except ValueError as error:
        raise InputError(str(error)) from None
    timeout = settings.network_timeout_seconds
    if isinstance(address, WebService):
        secret = settings.authorizations.get(str(address))
        return WebPeer(
            address, timeout, _tls(settings), secret.get_secret_value() if secret else None
        )
    context = _tls(settings).for_client() if address.tls else None
    return Peer(settings.ae_title, address, timeout, context)


def sender_to(settings: Settings, address: str) -> tuple[Send, bool]:
    """How to send there, and whether storage commitment is then asked for."""
    peer = peer_at(settings, address)
    if not isinstance(peer, Peer):
        return peer.send, False
    sender = Sender(peer, settings.character_sets.get(peer.address.title))
    return sender.send, peer.address.title in settings.storage_commitment


def listening(settings: Settings) -> Listening:
    if not (settings.on_loopback or settings.allowed_callers):
        raise InputError(
            f"to listen on {settings.host}, name the callers' AE titles with --allow "
            "or the setting allowed_callers"
        )
    return Listening(
        host=settings.host,
        port=settings.port,
        ae_title=settings.ae_title,
        allowed_callers=settings.allowed_callers,
        max_associations=settings.max_associations,
        max_object_bytes=settings.max_object_mib * 2**20,
        max_pdu_bytes=settings.max_pdu_kib * 2**10,
        timeout_seconds=settings.network_timeout_seconds,
        spool=settings.data_dir / "incoming",
        other_titles=[rule.called for rule in settings.rules if rule.called],
        tls=_tls(settings).for_server() if settings.tls else None,
    )


def check_titles(settings: Settings) -> None:
    """A setting for a destination that is not there is a slip, and would silently do nothing."""
    addresses = map(parse_address, settings.all_destinations)
    titles = {each.title for each in addresses if not isinstance(each, WebService)}
    for name in ("character_sets", "storage_commitment"):
        if unknown := set(getattr(settings, name)) - titles:
            raise InputError(f"{name} names {min(unknown)}, which is no destination's AE title")


def _tls(settings: Settings) -> Tls:
    return Tls(settings.tls_certificate, settings.tls_key, settings.tls_authorities)
