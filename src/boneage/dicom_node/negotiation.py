"""Which presentation contexts the node accepts.

Every storage class is accepted, even one that is then dropped: many senders, DCMTK's among them,
stop at the first object that has no context, and the hand may come after it.
"""

import logging

from pydicom.uid import UID
from pynetdicom.events import Event
from pynetdicom.pdu_primitives import SOPClassCommonExtendedNegotiation
from pynetdicom.presentation import PresentationContext, build_context
from pynetdicom.service_class import (
    NonPatientObjectStorageServiceClass,
    ServiceClass,
    StorageServiceClass,
)
from pynetdicom.sop_class import uid_to_service_class

from boneage.dicom_node import protocol
from boneage.dicom_node.commitment import COMMITMENT_CLASS

log = logging.getLogger(__name__)

VERIFICATION_CLASS = "1.2.840.10008.1.1"
# The last stands for a class that pynetdicom does not know: private, retired or new.
_STORAGE_SERVICES = (StorageServiceClass, NonPatientObjectStorageServiceClass, ServiceClass)


def _own_contexts() -> dict[UID | None, PresentationContext]:
    commitment = build_context(COMMITMENT_CLASS, list(protocol.UNCOMPRESSED))
    commitment.scu_role = False
    commitment.scp_role = True
    contexts = [
        commitment,
        build_context(VERIFICATION_CLASS, list(protocol.UNCOMPRESSED)),
        *(build_context(each, list(protocol.IMAGE_SYNTAXES)) for each in protocol.READ_CLASSES),
    ]
    return {each.abstract_syntax: each for each in contexts}


_OWN_CONTEXTS = _own_contexts()


def choose_contexts(event: Event) -> None:
    """For EVT_REQUESTED. A class that we drop may come in any syntax."""
    offered: dict[UID, list[str | UID]] = {}
    for context in event.assoc.requestor.requested_contexts:
        if context.abstract_syntax and context.abstract_syntax not in _OWN_CONTEXTS:
            offered.setdefault(context.abstract_syntax, []).extend(context.transfer_syntax[:1])
    dropped = [
        build_context(sop_class, syntaxes)
        for sop_class, syntaxes in offered.items()
        if uid_to_service_class(sop_class) in _STORAGE_SERVICES
    ]
    event.assoc.acceptor.supported_contexts = [*_OWN_CONTEXTS.values(), *dropped]


def assign_to_storage(event: Event) -> dict[UID, SOPClassCommonExtendedNegotiation]:
    """For EVT_SOP_COMMON. pynetdicom would abort at an object of a class that it does not know."""
    assigned = {}
    for context in event.assoc.acceptor.supported_contexts:
        sop_class = context.abstract_syntax
        if sop_class and uid_to_service_class(sop_class) is ServiceClass:
            item = SOPClassCommonExtendedNegotiation()
            item.sop_class_uid = sop_class
            item.service_class_uid = UID(StorageServiceClass.uid)
            assigned[sop_class] = item
    return assigned


def log_refused_syntaxes(event: Event) -> None:
    """For EVT_ACCEPTED. An image that the caller cannot send would otherwise leave no trace."""
    association = event.assoc
    accepted = {context.abstract_syntax for context in association.accepted_contexts}
    refused = set(protocol.IMAGE_CLASSES) - accepted
    for context in association.requestor.requested_contexts:
        if context.abstract_syntax in refused:
            offered = ", ".join(syntax.name for syntax in context.transfer_syntax)
            caller = association.requestor.ae_title
            log.warning("%r offered %s only in %r", caller, context.abstract_syntax, offered)
