"""The constants of scene placement. Lengths are fractions of the canvas."""

from typing import NamedTuple

from layoutgen.scene import BodyPart

BATCH_SIZE = 96  # scenes
DECIMALS = 4
MAX_ASPECT = 3.0  # of the training canvases
MIN_NARROWING = 0.1
MIN_SIDE_FRACTION = 0.4  # of the minimum size, for the shorter side of a thin box

# Open plurals take a low quantile of the counts in photos, which include many tiny instances.
COUNT_QUANTILE, COUNT_JITTER = 0.35, 0.3
GOLDEN_RATIO_FRACTION = 0.618034


class DecodingConfig(NamedTuple):
    """The candidate that overlaps most with the samples wins. Fewer candidates vary more."""

    candidate_count: int
    temperature: float  # of the candidates
    sample_count: int
    shape_shrinkage: float  # how far the winner's aspect moves to the samples' mean
    size_shrinkage: float  # the same for its size, once other boxes have set the scale


MODE_DECODING = DecodingConfig(32, 0.5, 96, 0.5, 0.8)
PINNED_DECODING = DecodingConfig(96, 0.5, 192, 0.5, 0.8)
VARIED_DECODING = DecodingConfig(2, 1.0, 64, 0.6, 0.7)
SHAPE_SAMPLE_COUNT = 64

# Pairs. Overlap is the intersection as a fraction of the smaller box.
APART_OVERLAP, TOUCH_OVERLAP = 0.1, 0.35  # the bounds between the three predicted classes
MIN_OVERLAP_PROBABILITY = 0.8  # from which two boxes of comparable size may overlap freely
MIN_APART_PROBABILITY = 0.75  # from which two boxes may not even touch
MIN_OCCLUSION_PROBABILITY = 0.15  # from which a box may lie within a much larger one
MIN_SUPPORT_PROBABILITY = 0.5
COMPARABLE_AREA_RATIO = 6.0
TEXT_OVERLAP = 0.02
DUPLICATE_IOU = 0.62  # above which an image model draws two boxes as one thing
SEPARATION_SLACK = 0.6  # of the allowed overlap, which a separated pair keeps
DUPLICATE_OVERLAP = 0.5

# Solver
TOLERANCE = 1e-6
INFEASIBLE_RESIDUAL = 1e-4
SEARCH_BUDGET = 150  # projections for backtracking over constraints with several options
SEPARATION_BUDGET = 5  # projections for each box
SEPARATION_OPTIONS = 2  # feasible ones that are compared for each collision
SCALE_MOBILITY = 1.2  # a box's relative change of size that costs as much as a move of 1
REFERENCE_SIZE, MOBILITY_EXPONENT = 0.2, 0.25  # smaller boxes move more readily
NEW_OVERLAP_COST = 0.05
MIN_SEPARATION_SCALE = 0.6  # separation never shrinks a box below this fraction

# Constraints
MARGIN = 0.01
CONE_SLOPE = 1.1  # the centres differ this much more along the stated axis than across it
SIDE_OVERLAP, ABOVE_OVERLAP, BELOW_OVERLAP = 0.2, 0.25, 0.4
UNDER_CENTER_OFFSET, UNDER_TOP_OFFSET = 0.15, 0.33
MAX_BESIDE_GAP = 0.2
SURFACE_INSET = 0.05
MIN_PROTRUSION = 0.52  # of its height, for a box on top of another
MIN_IMMERSION = 0.3  # of the vessel's height, for flowers in a vase
MIN_COVERAGE = 0.4
MIN_SIZE_RATIO = 1.2
MIN_WEARER_RATIO, MIN_VESSEL_RATIO = 1.1, 1.15
STACK_OFFSET, SIDE_OFFSET, PART_OFFSET = 0.12, 0.3, 0.2
APART_GAP = 0.1
SIDE_CENTER, SIDE_EDGE = 0.33, 0.52  # limits for a box at the left or top
FOREGROUND_BASE, BACKGROUND_BASE, SKY_CENTER, CEILING_TOP = 0.82, 0.72, 0.55, 0.2
CENTER_SLACK, PLURAL_CENTER_SLACK = (0.05, 0.15), 0.3
MIN_FREE_MARGIN, MIN_BAND_LENGTH = 0.05, 0.9  # around an empty region
TEXT_MARGIN = 0.025
MAX_ALIGNED_COUNT = 4  # boxes, which leave room for related ones to be in line
MAX_LEVEL_LOG_RATIO = 2.5  # of real sizes, above which things beside each other are not level
PROTRUSION_LOG_TOLERANCE = 0.2
# The range of a child's centre as a fraction of its parent's height. Wide, as bodies get cropped.
BODY_PART_RANGES = {
    BodyPart.CROWN: (-0.3, 0.12),
    BodyPart.FACE: (0.08, 0.4),
    BodyPart.NECK: (0.2, 0.45),
    BodyPart.SHOULDER: (0.12, 0.35),
    BodyPart.WAIST: (0.5, 0.8),
    BodyPart.FEET: (0.8, 1.1),
}
UPPER_BODY_RATIO, LOWER_BODY_RATIO = 2.4, 1.5  # so that the face stays clear

# Tiled groups
MIN_TILED_COUNT, MIN_STACK_COUNT = 7, 3
MIN_ROW_SIDES, MIN_STACK_SIDES = (0.92, 0.4), (0.4, 0.65)
TILE_SIZE_FACTOR, MAX_TILED_COVERAGE = 2.0, 0.4  # bounds on a tile's minimum size
CELL_FILL, TILE_JITTER, TILE_GROWTH, MAX_GROWTH_STEPS = 0.9, 0.3, 1.12, 20
FAR_ROW_SCALE = 0.6  # of the nearest row, for a crowd on the ground
RECEDING_RATIO_RANGE = (3.0, 7.0)  # of the nearest size to the farthest
RECEDING_AREA = (0.03, 0.3, 0.97, 0.95)  # its top is the horizon
RECEDING_SIZE, RECEDING_PITCH = 0.3, 0.75  # the nearest size; the spacing in widths
