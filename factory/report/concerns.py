"""What makes a stimulus worth a look."""

from typing import NamedTuple

from factory.store.database import literal
from factory.synthesis.registry import MODELS


class Concern(NamedTuple):
    title: str
    rule: str
    condition: str  # SQL, as are the rest
    reason: str
    severity: str


def is_kind(*kinds: str) -> str:
    return f"model IN ({', '.join(literal(name) for name, model in MODELS.items() if model.kind in kinds)})"


CONCERNS = (
    Concern(
        "Likely copies",
        "MS-SSIM is above 0.9; or a texture's 64 px crops correlate with the original above 0.75, and 0.15 above the "
        "original's own.",
        f"""ms_ssim > 0.9 OR {is_kind("texture")} AND xcorr_64 > greatest(0.75, self_xcorr_64 + 0.15)""",
        "if(ms_ssim > 0.9, format('MS-SSIM is {:.2f}', ms_ssim), format('crops correlate at {:.2f}', xcorr_64))",
        "greatest(ms_ssim, xcorr_64)",
    ),
    Concern(
        "Weak matches",
        "A lab's own model responds to stimulus and original with a correlation under 0.9; or a descent left over a "
        "tenth of its starting loss.",
        "response_correlation < 0.9 OR stop_reason != 'feedforward' AND loss_after_matching > 0.1 * loss_initial",
        """if(response_correlation < 0.9, format('the responses correlate at {:.2f}', response_correlation),
              format('{:.0f} % of the starting loss is left', 100 * loss_after_matching / loss_initial))""",
        "loss_after_matching / loss_initial",
    ),
    Concern(
        "Like their object",
        "A texform's likeness, from factory screen, is above 0.21, as for a tenth of the published ones.",
        f"likeness > 0.21 AND {is_kind('texform')}",
        "format('likeness is {:.2f}', likeness)",
        "likeness",
    ),
    Concern(
        "Doubtful cut-outs",
        "The object may not have been separated rightly from its background. The picture is the prepared original.",
        "cutout_doubt IS NOT NULL",
        "cutout_doubt",
        "0",
    ),
    Concern(
        "Stalled",
        "The loss stopped falling before the last iteration; or, with the refined recipe, before the last third.",
        """stop_reason = 'stalled' AND ((params ->> 'recipe') IS DISTINCT FROM 'refined'
                                        OR 3 * iterations < 2 * (params ->> 'iterations')::INTEGER)""",
        "format('stopped after {} of {} iterations', iterations, params ->> 'iterations')",
        "-iterations",
    ),
    Concern(
        "Clipped",
        "Over 5 % of the pixels ended at a bound.",
        "clipped_fraction > 0.05",
        "format('{:.0f} % of the pixels are clipped', 100 * clipped_fraction)",
        "clipped_fraction",
    ),
)
# It is counted and shown once for each source.
OF_SOURCES = next(concern for concern in CONCERNS if concern.title == "Doubtful cut-outs")
