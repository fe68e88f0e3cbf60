"""The rules by which the page lists a stimulus as worth a look."""

from typing import NamedTuple

from factory.store.sql.database import literal
from factory.synthesis.registry import MODELS


class Concern(NamedTuple):
    title: str
    rule: str  # in words, for the reader
    condition: str  # SQL for the stimuli that raise it
    reason: str  # SQL for the words beside one such stimulus
    severity: str  # SQL for a number; the stimuli with the highest are shown
    is_about_source: bool = False  # if so, it is counted and shown once for each source


def model_is_of_kind(kind: str) -> str:
    """SQL for the stimuli of one kind of model, such as "texture"."""
    names = ", ".join(literal(name) for name, model in MODELS.items() if model.kind == kind)
    return f"model IN ({names})"


CONCERNS = (
    Concern(
        title="Likely copies",
        rule="MS-SSIM is above 0.9; or a texture's 64 px crops correlate with the original above 0.75, and 0.15 above "
        "the original's own.",
        condition=f"""ms_ssim > 0.9
                      OR ({model_is_of_kind("texture")} AND xcorr_64 > greatest(0.75, self_xcorr_64 + 0.15))""",
        reason="if(ms_ssim > 0.9, format('MS-SSIM is {:.2f}', ms_ssim), format('crops correlate at {:.2f}', xcorr_64))",
        severity="greatest(ms_ssim, xcorr_64)",
    ),
    Concern(
        title="Weak matches",
        rule="A lab's own model responds to stimulus and original with a correlation under 0.9; or a descent left over "
        "a tenth of its starting loss.",
        condition="""response_correlation < 0.9
                     OR (stop_reason != 'feedforward' AND loss_after_matching > 0.1 * loss_initial)""",
        reason="""if(response_correlation < 0.9,
                     format('the responses correlate at {:.2f}', response_correlation),
                     format('{:.0f} % of the starting loss is left', 100 * loss_after_matching / loss_initial))""",
        severity="loss_after_matching / loss_initial",
    ),
    Concern(
        title="Like their object",
        rule="A texform's likeness, from factory screen, is above 0.21, as for a tenth of the published ones.",
        condition=f"likeness > 0.21 AND {model_is_of_kind('texform')}",
        reason="format('likeness is {:.2f}', likeness)",
        severity="likeness",
    ),
    Concern(
        title="Doubtful cut-outs",
        rule="The object may not have been separated rightly from its background. The picture is the prepared "
        "original.",
        condition="cutout_doubt IS NOT NULL",
        reason="cutout_doubt",
        severity="0",
        is_about_source=True,
    ),
    Concern(
        title="Stalled",
        rule="The loss stopped falling before the last iteration; or, with the refined recipe, before the last third.",
        condition="""stop_reason = 'stalled' AND ((params ->> 'recipe') IS DISTINCT FROM 'refined'
                                                  OR 3 * iterations < 2 * (params ->> 'iterations')::INTEGER)""",
        reason="format('stopped after {} of {} iterations', iterations, params ->> 'iterations')",
        severity="-iterations",
    ),
    Concern(
        title="Clipped",
        rule="Over 5 % of the pixels ended at a bound.",
        condition="clipped_fraction > 0.05",
        reason="format('{:.0f} % of the pixels are clipped', 100 * clipped_fraction)",
        severity="clipped_fraction",
    ),
)
