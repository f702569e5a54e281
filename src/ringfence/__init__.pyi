# The public names. Type checkers read this file, and so does `__init__.py`, to learn where each name is.

from .checking import check_files as check_files
from .checking.comparison import compare as compare
from .data.pandas_results import to_pandas as to_pandas
from .detectors.forest import IsolationForest as IsolationForest
from .detectors.knn import KNN as KNN
from .detectors.knn import RelativeKNN as RelativeKNN
from .detectors.neural import VAE as VAE
from .detectors.neural import Autoencoder as Autoencoder
from .detectors.svdd import SVDD as SVDD
from .detectors.svdd import OneClassSVM as OneClassSVM
from .errors import InputError as InputError
from .extraction.extract import extract_rules as extract_rules
from .fitting import fit as fit
from .io.read import read_table as read_table
from .model import Model as Model
from .model import load as load
from .report import write_report as write_report
from .report.plots import plot_boundary as plot_boundary
from .report.plots import plot_series as plot_series
from .report.plots import plot_tree as plot_tree
from .rules import RuleSet as RuleSet
from .series.detector import WindowDetector as WindowDetector
from .series.files import scan_files as scan_files
from .series.fleet import Fleet as Fleet
from .series.profile import matrix_profile as matrix_profile
from .trees.cart import DecisionTreeClassifier as DecisionTreeClassifier
from .trees.cart import DecisionTreeRegressor as DecisionTreeRegressor
from .triage import Triage as Triage
from .triage.alone import triage_alone as triage_alone

__version__: str
