"""Ways to damage an image, shared by training and scoring.

Each is a small frozen object, called with a clean [C, H, W] image in 0..1, the factor to reduce it by, and the
source of its randomness. A pair of numbers is a range to draw from.
"""

from redetail.degrade.basic import Bicubic, Jpeg, Noise
from redetail.degrade.camera import Camera, Mild
from redetail.degrade.everyday import Everyday
from redetail.degrade.realworld import RealWorld
from redetail.degrade.sensor import Sensor
from redetail.degrade.varied import Varied

Degradation = Bicubic | Noise | Jpeg | Camera | Mild | RealWorld | Everyday | Sensor | Varied

__all__ = ["Bicubic", "Camera", "Degradation", "Everyday", "Jpeg", "Mild", "Noise", "RealWorld", "Sensor", "Varied"]
