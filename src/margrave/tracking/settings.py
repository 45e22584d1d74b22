from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    side: float = 20
    radius: int = 20
    context: float = 1.0
    rectangles: int = 25
    overlap: float = 1.3
    jitter: float = 0.25
    cut: float = 0.7
    strength: float = 0.15
    posterior: float = 0.4
    brightness: float = 0.15
    chroma: float = 1.0
    ridge: float = 1.0
    object_rate: float = 0.025
    background_rate: float = 0.1
    every: int = 5
    negatives: int = 256
    spread: float = 0.6
    colour_weight: float = 0.7
    colour_rate: float = 0.04
    surround: float = 8.0
    rim: float = 0.7
    template_weight: float = 1.5
    template_margin: float = 4.0
    pitch: float = 2.8
    taper: float = 0.6
    anchor: float = 0.35
    template_rate: float = 0.025
    size_step: float = 0.04
    size_rate: float = 0.5
    aspect_rate: float = 0.15
    aspect_pull: float = 0.02
    size_colour: float = 0.2
    inertia: float = 0.7
    smooth: float = 0.5
    stay: float = 0.8
    lost: float = 0.45
    regain: float = 0.72
    far: float = 0.85
    margin: float = 0.25
    doubt: float = 0.75
    gate0: float = 0.5
    gate1: float = 0.8
    usual_rate: float = 0.025
    size_gate: float = 0.5
    mix: float = 0.5
    mix_colour: float = 0.4
    coast: float = 0.9
    first: float = 0.8
    warm: float = 2.0
    least: float = 0.1
    vgate: float = 0.5
    follow: float = 0.5
    patience: float = 12
    recall: float = 0.8
    recall_margin: float = 0.2
    probation: float = 100
    remember: float = 0


TUNED = Settings()
