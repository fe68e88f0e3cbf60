"""Parameters that name a second picture, which is prepared like the source: `mix_with` and `start_from`."""

from dataclasses import dataclass, replace
from typing import Any, Self

from factory.errors import BadInput
from factory.synthesis.settings.base import ModelFile, Provenance, Setting, UserFiles
from factory.synthesis.settings.parameters import parameter

PICTURE_PARAMETERS = ("mix_with", "start_from")  # A model finds each picture in its weights, under that name.


def check_picture(setting: Setting, name: str) -> None:
    picture = getattr(setting, name)
    if picture and not setting.size:
        raise BadInput(f"{name} needs both pictures at one size; give a `size`")
    if picture and "://" in picture:
        raise BadInput(f"{name} must be a local file or a sample; copy the picture beside the manifest")


def picture_files(setting: Setting, name: str) -> tuple[ModelFile, ...]:
    """The picture's file, if the parameter is set. It must come last among a model's files."""
    picture = getattr(setting, name)
    if not picture:
        return ()
    return (ModelFile(parameter=name, name="picture", given=picture, picture=(setting.preparation(), setting.white)),)


def with_picture_named[SettingT: Setting](setting: SettingT, name: str, user_files: UserFiles) -> SettingT:
    """Replaces the picture's path by its name and its hash. The name lets people tell the variants apart."""
    if name not in user_files:
        return setting
    sha256, path = user_files[name]
    assert path  # Only a file from Hugging Face has none.
    changes: dict[str, Any] = {name: f"{path.name}#{sha256[:8]}"}
    return replace(setting, **changes)


def picture_name(named_picture: str) -> str:
    """Takes the hash off what `with_picture_named` wrote."""
    name, _, _ = named_picture.rpartition("#")
    return name


@dataclass(frozen=True, kw_only=True)
class WithStartPicture(Setting):
    """The descent can start from a picture, in place of noise. The model gets it from `Model.start_picture`."""

    start_from: str | None = parameter(None, "A picture to start from, in place of noise", formerly=None)

    def check(self) -> None:
        check_picture(self, "start_from")
        super().check()

    def files(self) -> tuple[ModelFile, ...]:
        return *super().files(), *picture_files(self, "start_from")

    def without_paths(self, user_files: UserFiles) -> Self:
        return with_picture_named(super().without_paths(user_files), "start_from", user_files)

    def method_sentences(self, provenance: Provenance) -> list[str]:
        sentences = super().method_sentences(provenance)
        if self.start_from:
            sentences.append(
                f"The descent started from another picture, {provenance.quote(picture_name(self.start_from))}, which "
                "was prepared like the original, plus white noise with an SD of 1 % of the range."
            )
        return sentences
