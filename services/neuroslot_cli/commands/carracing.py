from neuroslot.policies.carracing import require_extra
from neuroslot_cli.lazy import lazy_app

require_extra()

command = lazy_app(
    "neuroslot_cli.carracing",
    "Learn Gymnasium's CarRacing-v3 from pixels.",
    {
        "train": "Train a policy, by the default recipe or one of the article's.",
        "evaluate": "Score a policy, or the one that is shipped, on the unmodified environment.",
        "compare": "Train and score several recipes for equal times.",
        "actor": "Run one actor, as `train` does.",
    },
)
