"""The record's fields, as the API's schema describes them."""

from dataclasses import dataclass
from typing import Any

from fastapi import FastAPI

from boneage.clinical.assessment import Assessment

# By name, in the record and in the records within it.
_MEANINGS = {
    "source": "The file's name",
    "status": "Whether a bone age was given",
    "reason": "Why there is no bone age",
    "sex": "The sex whose standards were used",
    "bone_age_months": "The Greulich-Pyle bone age",
    "interval_months": "The model's 90% interval",
    "chronological_age_months": "The child's age on the study date",
    "z_score": "Of the bone age, against the Brush norms",
    "conclusion": "The bone age against the normal range",
    "predicted_adult_height_cm": "By Bayley-Pinneau",
    "regions": "The bones that were found",
    "warnings": "What a reader should know, in words",
    "method": "The method's name",
    "model_version": "The model that read the image",
    "study_date": "YYYY-MM-DD",
    "nearest_standard": "The nearest Greulich-Pyle standard",
    "height_cm": "The child's height",
    "height_z_score": "Of the height, against the height_reference",
    "adult_height_range_cm": "The range of the Bayley-Pinneau prediction",
    "no_adult_height_reason": "Why there is no Bayley-Pinneau prediction",
    "priors": "The child's earlier studies, oldest first",
    "verified_by": "The radiologist, as a DICOM name",
    "model_bone_age_months": "The model's estimate, in a verified report",
    "impression": "The report's text",
    "age_calendar_months": "The age in completed months",
    "age_in_whole_years": "The age is known only to the year",
    "normal_range_months": "The bone ages that are normal at this age",
    "delayed_below_months": "The lower limit, past the last age of the norms",
    "adult_height_table": "The Bayley-Pinneau table that was used",
    "adult_height_other_tables": "Further tables that the range covers",
    "comment": "The radiologist's own words",
    "side": "Which hand it is",
    "bone_age_minus_age_months": "Bone age minus chronological age",
    "carpal_age_months": "The model's age for the carpals alone",
    "height_percentile": "Of the height, against the height_reference",
    "height_reference": "The growth reference that the site has chosen",
    "height_units": "The units in the impression; the fields are always metric",
    "height_velocity_cm_per_year": "Growth since an earlier study",
    "height_velocity_since": "That study's date",
    "no_height_velocity_reason": "Why an earlier height gives no velocity",
    "weight_kg": "The child's weight",
    "mother_cm": "The mother's height",
    "father_cm": "The father's height",
    "target_height_cm": "The adult height that the parents' suggest",
    "target_height_range_cm": "Its range",
    "adult_heights": "Each method's prediction",
    "no_roche_wainer_thissen_reason": "Why that method gives no prediction",
    "cm": "The predicted adult height",
    "range_cm": "Its range, where the method has a published one",
    "against_target": "Where it lies against the target range",
    "name": "The region; rays count from the thumb",
    "box": "x0, y0, x1 and y1, in the source's pixels",
    "number": "Its number in the atlas",
    "months": "Its age",
    "verified": "A radiologist has verified it",
    "state": "Where the report stands",
    "job": "The job that issued it",
    "version": "Its number among the image's reports",
    "issued_at": "When it was made",
    "disputed": "The image has since come under another patient or view",
    "accession": "The accession number",
    "study_uid": "The Study Instance UID",
    "sop_instance_uid": "The image's SOP Instance UID",
    "patient_id": "The patient ID",
    "issuer": "The issuer of the patient ID",
    "patient_name": "As a DICOM name",
    "birth_date": "YYYY-MM-DD",
    "files": "Each format's address",
}
_VALIDATORS_OWN = ("HTTPValidationError", "ValidationError")


@dataclass(frozen=True)
class Record(Assessment):
    """The record that `boneage assess --json` prints. What is unknown is null."""


class DescribedApi(FastAPI):
    """The records are plain dataclasses, which have no place for a field's description."""

    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        models = schema["components"]["schemas"]
        for model in models.values():
            for name, field in model.get("properties", {}).items():
                if name in _MEANINGS:
                    field.setdefault("description", _MEANINGS[name])
        # A wrong field is answered as every other failure is, and never in FastAPI's form.
        for name in _VALIDATORS_OWN:
            models.pop(name, None)
        for operation in (each for path in schema["paths"].values() for each in path.values()):
            refusal = operation["responses"]["422"]["content"]["application/json"]
            refusal["schema"] = {"$ref": "#/components/schemas/Failure"}
        return schema
