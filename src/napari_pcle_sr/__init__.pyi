from .api import enhance as enhance
from .api import reconstruct as reconstruct
from .api import upscale as upscale
from .errors import InputError as InputError
from .errors import PcleError as PcleError
from .fibre.bundle import Bundle as Bundle
from .fibre.calibration import Calibration as Calibration
from .fibre.calibration import calibrate as calibrate
from .fibre.simulation import simulate as simulate
from .io.load import as_recording as as_recording
from .io.load import open_recording as open_recording
from .io.reference import with_reference as with_reference
from .io.save import save as save
from .io.save import save_recording as save_recording
from .io.save import save_scores as save_scores
from .io.signals import open_layout as open_layout
from .io.video import open_video as open_video
from .methods import METHODS as METHODS
from .methods import Options as Options
from .quality.metrics import psnr as psnr
from .quality.metrics import ssim as ssim
from .recording import Kind as Kind
from .recording import Recording as Recording
from .result import Result as Result

__version__: str
