"""The coded concepts of our SR (PS3.16, LOINC, SNOMED CT), and our private ones."""

from pydicom.sr.coding import Code

from boneage.clinical.assessment import Assessment

PRIVATE_SCHEME = "99BONEAGE"

PROCEDURE = Code("24724-7", "LN", "XR Wrist and Hand Bone age Views")
# Dictation systems take the first match, so this code appears once in a report.
BONE_AGE = Code("85151-9", "LN", "XR Bone age")
GREULICH_PYLE = Code("252956001", "SCT", "Greulich and Pyle bone age assessment")
REGIONAL_AGE = Code("REGIONAGE", PRIVATE_SCHEME, "Regional maturity estimate")
INTERVAL_LOW = Code("INTERVAL90LO", PRIVATE_SCHEME, "Lower bound of the model's 90% interval")
INTERVAL_HIGH = Code("INTERVAL90HI", PRIVATE_SCHEME, "Upper bound of the model's 90% interval")
MODEL_AGE = Code("MODELAGE", PRIVATE_SCHEME, "Model's estimate before correction")
STANDARD = Code("GPSTANDARD", PRIVATE_SCHEME, "Age of the nearest Greulich-Pyle standard")
HEIGHT = Code("8302-2", "LN", "Body height")
ADULT_HEIGHT = Code("ADULTHEIGHT", PRIVATE_SCHEME, "Predicted adult height (Bayley-Pinneau)")
ADULT_LOW = Code("ADULTHEIGHTLO", PRIVATE_SCHEME, "Lower bound of the predicted adult height")
ADULT_HIGH = Code("ADULTHEIGHTHI", PRIVATE_SCHEME, "Upper bound of the predicted adult height")
PRIOR_AGE = Code("PRIORAGE", PRIVATE_SCHEME, "Maturity estimate at the prior study")
RATE = Code("MATURATIONRATE", PRIVATE_SCHEME, "Years of maturation per year")
AGE_GAP = Code("AGEGAP", PRIVATE_SCHEME, "Difference from chronological age")
CARPAL_AGE = Code("CARPALAGE", PRIVATE_SCHEME, "Carpal age")
REGION = Code("REGION", PRIVATE_SCHEME, "Region of the hand")
HEIGHT_Z_SCORE = Code("HEIGHTZ", PRIVATE_SCHEME, "Height z-score")
HEIGHT_PERCENTILE = Code("HEIGHTPERCENTILE", PRIVATE_SCHEME, "Height percentile")
HEIGHT_VELOCITY = Code("HEIGHTVELOCITY", PRIVATE_SCHEME, "Growth velocity")
WEIGHT = Code("29463-7", "LN", "Body weight")
MOTHERS_HEIGHT = Code("MOTHERHEIGHT", PRIVATE_SCHEME, "Mother's height")
FATHERS_HEIGHT = Code("FATHERHEIGHT", PRIVATE_SCHEME, "Father's height")
TARGET_HEIGHT = Code("TARGETHEIGHT", PRIVATE_SCHEME, "Target height")
TARGET_LOW = Code("TARGETHEIGHTLO", PRIVATE_SCHEME, "Lower bound of the target height")
TARGET_HIGH = Code("TARGETHEIGHTHI", PRIVATE_SCHEME, "Upper bound of the target height")
ADULT_HEIGHT_RWT = Code("ADULTHEIGHTRWT", PRIVATE_SCHEME, "Predicted height (Roche-Wainer-Thissen)")
AGAINST_TARGET = Code("AGAINSTTARGET", PRIVATE_SCHEME, "Against the target range")
PLACES = {
    "below": Code("BELOW", PRIVATE_SCHEME, "Below"),
    "within": Code("WITHIN", PRIVATE_SCHEME, "Within"),
    "above": Code("ABOVE", PRIVATE_SCHEME, "Above"),
}
ADULT_HEIGHTS = {"bayley-pinneau": ADULT_HEIGHT, "roche-wainer-thissen": ADULT_HEIGHT_RWT}
STUDY_DATE = Code("111060", "DCM", "Study Date")

CENTIMETRES = Code("cm", "UCUM", "cm")
CENTIMETRES_PER_YEAR = Code("cm/a", "UCUM", "cm/year")
KILOGRAMS = Code("kg", "UCUM", "kg")
PERCENT = Code("%", "UCUM", "%")
MONTHS = Code("mo", "UCUM", "month")
YEARS = Code("a", "UCUM", "year")
NO_UNITS = Code("1", "UCUM", "no units")

REPORT_TITLE = Code("126000", "DCM", "Imaging Measurement Report")
LANGUAGE = Code("121049", "DCM", "Language of Content Item and Descendants")
ENGLISH = Code("en-US", "RFC5646", "English (United States)")
PROCEDURE_REPORTED = Code("121058", "DCM", "Procedure reported")
OBSERVER_TYPE = Code("121005", "DCM", "Observer Type")
PERSON_NAME = Code("121008", "DCM", "Person Observer Name")
DEVICE_UID = Code("121012", "DCM", "Device Observer UID")
DEVICE_NAME = Code("121013", "DCM", "Device Observer Name")
DEVICE_MANUFACTURER = Code("121014", "DCM", "Device Observer Manufacturer")
DEVICE_MODEL = Code("121015", "DCM", "Device Observer Model Name")
DEVICE = Code("121007", "DCM", "Device")
PERSON = Code("121006", "DCM", "Person")
SUBJECT_SEX = Code("121032", "DCM", "Subject Sex")
SUBJECT_AGE = Code("121033", "DCM", "Subject Age")
SEXES = {"M": Code("M", "DCM", "Male"), "F": Code("F", "DCM", "Female")}
IMAGE_LIBRARY = Code("111028", "DCM", "Image Library")
IMAGE_LIBRARY_GROUP = Code("126200", "DCM", "Image Library Group")
SOURCE = Code("260753009", "SCT", "Source")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
IMPRESSION = Code("121073", "DCM", "Impression")
COMMENT = Code("121106", "DCM", "Comment")
NOT_ATTEMPTED = Code("114007", "DCM", "Measurement not attempted")

MEASUREMENTS = Code("126010", "DCM", "Imaging Measurements")
MEASUREMENT_GROUP = Code("125007", "DCM", "Measurement Group")
TRACKING_IDENTIFIER = Code("112039", "DCM", "Tracking Identifier")
TRACKING_UID = Code("112040", "DCM", "Tracking Unique Identifier")
IMAGE_REGION = Code("111030", "DCM", "Image Region")
FINDING = Code("121071", "DCM", "Finding")
FINDING_SITE = Code("363698007", "SCT", "Finding Site")
LATERALITY = Code("272741003", "SCT", "Laterality")
METHOD = Code("370129005", "SCT", "Measurement Method")
ALGORITHM_NAME = Code("111001", "DCM", "Algorithm Name")
ALGORITHM_PARAMETERS = Code("111002", "DCM", "Algorithm Parameters")
ALGORITHM_VERSION = Code("111003", "DCM", "Algorithm Version")

Z_SCORE = Code("121416", "DCM", "Z-Score of measurement")
POPULATION_SD = Code("121414", "DCM", "Standard deviation of population")
RANGE_LOW = Code("385524004", "SCT", "Normal Range Lower Limit")
RANGE_HIGH = Code("371933006", "SCT", "Normal Range Upper Limit")
RANGE_DESCRIPTION = Code("121407", "DCM", "Normal Range description")
RANGE_AUTHORITY = Code("121408", "DCM", "Normal Range Authority")
REFERENCE_AUTHORITY = Code("121406", "DCM", "Reference Authority")
TABLE_CITATION = Code("121422", "DCM", "Table of Values Citation")
NORMALITY = Code("121402", "DCM", "Normality")
NORMALITIES = {
    "normal": Code("17621005", "SCT", "Normal"),
    "delayed": Code("371880002", "SCT", "Abnormally Low"),
    "advanced": Code("371879000", "SCT", "Abnormally High"),
    "indeterminate": Code("371934000", "SCT", "Normality Undetermined"),
}

HAND = Code("85562004", "SCT", "Hand")
SIDES = {"L": Code("7771000", "SCT", "Left"), "R": Code("24028007", "SCT", "Right")}
SITES = {
    "radius": Code("62413002", "SCT", "Radius"),
    "ulna": Code("23416004", "SCT", "Ulna"),
    "metacarpal_1": Code("4247003", "SCT", "First metacarpal bone"),
    "metacarpal_3": Code("68440005", "SCT", "Third metacarpal bone"),
    "metacarpal_5": Code("50939004", "SCT", "Fifth metacarpal bone"),
    "proximal_phalanx_1": Code("72795005", "SCT", "Proximal phalanx of thumb"),
    "proximal_phalanx_3": Code("36256002", "SCT", "Proximal phalanx of middle finger"),
    "proximal_phalanx_5": Code("90940005", "SCT", "Proximal phalanx of little finger"),
    "middle_phalanx_3": Code("113223004", "SCT", "Middle phalanx of middle finger"),
    "middle_phalanx_5": Code("22516007", "SCT", "Middle phalanx of little finger"),
    "distal_phalanx_1": Code("13829006", "SCT", "Distal phalanx of thumb"),
    "distal_phalanx_3": Code("58383002", "SCT", "Distal phalanx of middle finger"),
    "distal_phalanx_5": Code("71065005", "SCT", "Distal phalanx of little finger"),
    "carpals": Code("8205005", "SCT", "Carpus"),
}


def subject_age(result: Assessment) -> tuple[float, Code] | None:
    """With its unit, which is years where no more is known."""
    months = result.chronological_age_months
    if months is None:
        return None
    return (months // 12, YEARS) if result.age_in_whole_years else (months, MONTHS)
