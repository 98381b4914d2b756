from neuroslot_cli.lazy import lazy_app

command = lazy_app(
    "neuroslot_cli.bench",
    "Measure speed and learning. Run these on an otherwise idle machine.",
    {
        "vision": "Time per frame, beside OpenCV's MOG2.",
        "tracking": "The tracker's accuracy on films of random rigs.",
        "learning": "Lap times and crashes, beside the paper's NFQ and SAC.",
        "nfq": "One NFQ iteration, beside torch.",
        "latency": "From a decoded frame to the command at the box.",
        "api": "The API's response times on a large store.",
        "commands": "Time and memory of the commands and pages, on a day's data and on ten times that.",
        "soak": "Random kills and suspensions of a running stack.",
    },
)
