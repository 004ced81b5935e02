"""From the settings to the node's two faces: how it listens, and how it calls a peer."""

from boneage.delivery.dimse import DimseSender
from boneage.delivery.registry import sender_for
from boneage.delivery.sender import Send
from boneage.dicom_node.peer import Peer
from boneage.dicom_node.receiver import Listening
from boneage.dicom_node.tls import Tls
from boneage.dicom_node.web import WebPeer
from boneage.errors import InputError
from boneage.settings import Settings
from boneage.settings.address import Destination, WebService, parse_address, title_of


def peer_at(settings: Settings, written: str) -> Peer | WebPeer:
    """To query, or to ask for storage commitment. Sending goes through `sender_to`."""
    try:
        address = parse_address(written)
    except ValueError as error:
        raise InputError(str(error)) from None
    if isinstance(address, Destination):
        return Peer.of(settings, address)
    if isinstance(address, WebService):
        return WebPeer.of(settings, address)
    raise InputError(f"{address} holds no images")


def sender_to(settings: Settings, address: str) -> tuple[Send, bool]:
    """How to send there, and whether storage commitment is then asked for."""
    sender = sender_for(settings, address)
    return sender.send, isinstance(sender, DimseSender) and sender.commits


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
        tls=Tls.of(settings).for_server() if settings.tls else None,
    )


def check_titles(settings: Settings) -> None:
    """A setting for a destination that is not there is a slip, and would silently do nothing."""
    titles = set(map(title_of, settings.all_destinations))
    meant = {"all"}.union(*map(settings.held_by, settings.all_destinations))
    if unknown := set(settings.hold_until_verified) - meant:
        raise InputError(f"hold_until_verified names {min(unknown)}, which is no destination")
    for name in ("character_sets", "storage_commitment"):
        if unknown := set(getattr(settings, name)) - titles:
            raise InputError(f"{name} names {min(unknown)}, which is no destination's AE title")
