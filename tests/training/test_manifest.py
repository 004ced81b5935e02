import pytest

from boneage.errors import InputError
from boneage.training.manifest import read_manifest

CLEAN = "id,image,sex,bone_age_months\n1,img/1.png,M,120\n2,img/2.png,F,94.5\n"


def wide(text):
    return "".join(chr(ord(each) + 0xFEE0) if "!" <= each <= "~" else each for each in text)


@pytest.fixture
def read(tmp_path):
    (tmp_path / "img").mkdir()
    for name in ("1.png", "2.png"):
        (tmp_path / "img" / name).write_text(name)

    def read_text(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        cases = read_manifest(tmp_path / "table.csv")
        return [(c.id, c.image.relative_to(tmp_path).as_posix(), c.sex, c.months) for c in cases]

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace("94.5", "94,5").replace("/", "\\"),
        "Hands, spring\n,,,\n" + CLEAN.replace("\n2", "\n\n,,,\n2"),
        'Sex,Bone age (months),IMAGE,note\nmale,120,img/1.png,"two\nlines"\nf,"94,5",img/2.png,\n',
        "id,boneage,male\n1,120,True\n2,94.5,False\n",
        "id,boneage,male\n1.0,1.2E+02,1\n2.0,94.5,0\n",
        "Image ID,male,Bone Age (months)\n1,TRUE,120\n2,FALSE,94.5\n",
        CLEAN.replace("120", wide("120")).replace("94.5", wide("94.5")),
        wide("ID,Sex,Bone age (months)\n1,M,120\n2,F,94.5\n"),
        wide("id,boneage,male\n1,120,1\n2,94.5,0\n").replace(wide(","), ","),
        "image_ID,sex,bone_age\n1.png,M,120\n2.PNG,F,94.5\n",
        "image_ID,sex,bone_age\n1.dcm,M,120\n2,F,94.5\n",
        "image,sex,bone_age\nimg/001,M,120\n2.png,F,94.5\n",
        "Case ID,Sex,Ground truth bone age (months)\n1,M,120\n2,F,94.5\n",
    ],
)
def test_our_manifest_and_rsnas_tables_read_alike_however_they_were_saved(read, text):
    assert read(text) == [("1", "img/1.png", "M", 120), ("2", "img/2.png", "F", 94.5)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("F,", "1,"), "line 3: sex must be M or F"),
        (CLEAN.replace("120", "ten"), "line 2: bone age"),
        (CLEAN.replace("120", "nan"), "line 2: bone age"),
        (CLEAN.replace("120", "1200"), "line 2: bone age"),
        (CLEAN.replace("94.5", "94,5"), "line 3: the row has more cells"),
        (CLEAN.replace("2.png", "3.png"), "line 3: there is no file"),
        (CLEAN.replace("2.png", "1.png"), "listed twice"),
        ("id,boneage,male\n7,120,True\n", "no image named '7'"),
        ("Case ID,Sex\n1,M\n", "no header"),
        ("id,sex,boneage,bone_age_months\n1,M,10,120\n", "more than one column"),
        ("id,image,sex,bone_age_months\n", "lists no images"),
    ],
)
def test_a_row_that_cannot_be_trusted_is_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_another_encoding_is_named(read):
    with pytest.raises(InputError, match="UTF-8"):
        read(CLEAN, "utf-16")


def test_two_different_images_with_one_id_are_not_guessed_between(read, tmp_path):
    (tmp_path / "1.png").write_text("1.png")
    assert len(read("id,boneage,male\n1,120,True\n")) == 1
    (tmp_path / "1.png").write_text("another")
    with pytest.raises(InputError, match="could be meant"):
        read("id,boneage,male\n1,120,True\n")


@pytest.mark.parametrize("column", ["id", "image"])
@pytest.mark.parametrize("name", ["4360", "04360", "4360.png", "004360.tif", "4360.0"])
@pytest.mark.parametrize("file", ["4360.png", "0004360.TIF", "4360", "img/04360.dcm"])
def test_an_image_is_found_with_or_without_a_suffix_or_zeros(read, tmp_path, column, name, file):
    for each in (file, "43600.png", "4360.txt"):
        (tmp_path / each).write_text(each)
    assert read(f"{column},sex,bone_age\n{name},F,111\n")[0][1] == file


def test_the_closest_name_wins_and_a_tie_is_not_guessed_at(read, tmp_path):
    for name in ("01.png", "01.jpg"):
        (tmp_path / name).write_text(name)
    assert [case[1] for case in read("id,sex,bone_age\n1,F,50\n01.jpg,F,60\n")] == [
        "img/1.png",
        "01.jpg",
    ]
    with pytest.raises(InputError, match="could be meant"):
        read("id,sex,bone_age\n001,F,50\n")
    with pytest.raises(InputError, match="there is no file"):
        read("image,sex,bone_age\nelsewhere/1.png,F,50\n")
