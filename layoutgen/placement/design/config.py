"""Typesetting constants. A unit is the base font size; the canvas has an area of 1."""

from layoutgen.scene import CanvasRegion, Relation, Role

# Type
MAX_UNIT = 0.04
MAX_UNIT_WITHOUT_PICTURES = 0.048
MIN_LEGIBLE_SIZE = 0.011
FONT_SCALES = {
    Role.TITLE: 2.35,
    Role.SUBTITLE: 1.3,
    Role.LABEL: 1.1,
    Role.PRICE: 1.1,
    Role.BUTTON: 0.95,
    Role.SPEECH: 0.95,
    Role.BODY: 0.92,
    Role.CREDIT: 0.7,
}
TITLE_REFERENCE_LENGTH = 18  # characters; longer titles are set smaller, and shorter ones larger
TITLE_LENGTH_EXPONENT = 0.3
TITLE_SCALE_RANGE = (1.75, 3.4)
MIN_TITLE_SHRINK = 0.7  # that a title accepts in order to stay on one line
STANDALONE_PRICE_SCALE = 1.5
EMPHASIS_FACTOR = 1.3  # for text stated to be big or small
MIN_SIZE_STEP = 1.25  # between two texts whose sizes are compared
MAX_LINE_WIDTH, MAX_SPEECH_LINE_WIDTH = 30, 11  # em
MIN_TEXT_ELONGATION = 1.8  # limits the line count to the root of the width in em over this

# Spacing, in units
TIGHT_GAP, LIST_GAP, BLOCK_GAP, GUTTER, CONNECTOR_GUTTER, PANEL_GAP = 0.4, 0.7, 1.0, 1.3, 2.8, 0.5
CONTAINER_PADDING, PANEL_PADDING = (1.0, 0.55), (0.5, 0.5)
TIGHT_SPRING, EDGE_SPRING = 0.08, 0.9  # relative to the spring between two blocks
ROW_STRETCH, PRICE_LIST_STRETCH = 0.8, 0.75
MARGIN = 0.06  # of the canvas's shorter side, or of a surface's
SURFACE_INSET = 0.12  # of each side of a pictured thing that carries text

# Graphics; sizes are the root of the area, in units
GRAPHIC_SIZES = {Role.LOGO: 2.6, Role.ICON: 2.8, Role.CONNECTOR: 1.6, Role.CONTAINER: 4.5}
PLACEHOLDER_ASPECT = 7.0  # of a text element whose words are not given
RULE_THICKNESS = 0.5
PICTURE_SIZE, GROUP_PICTURE_SIZE, SHEET_SIZE, PANEL_PICTURE_SIZE = 10.5, 3.6, 16.0, 5.0
PICTURE_ASPECT_RANGE = (0.45, 2.2)
MAX_PICTURE_EXTENT = 0.8  # of each side of the page, at a picture's minimum size
PREFERRED_PICTURE_WIDTH = 0.55  # of the page
CLUSTER_ASPECT_EXPONENT = 0.3
CONNECTOR_FILL = 0.7  # of its gutter
MAX_PRIOR_GROWTH = 1.3  # of a picture, relative to the size that the parser predicts
MIN_SHEET_SIZE, MIN_BACKDROP_SIZE = 0.6, 0.55  # predicted sizes
MAX_CELL_STRETCH = 4.0
MIN_SHEET_ELEMENTS = 4  # a container with this many elements is typeset as a page of its own

# Arrangement
VERTICAL_PRIORS = {
    Role.LOGO: 0.05,
    Role.TITLE: 0.15,
    Role.SUBTITLE: 0.2,
    Role.SPEECH: 0.3,
    Role.ICON: 0.45,
    Role.CONNECTOR: 0.5,
    Role.CONTAINER: 0.6,
    Role.LABEL: 0.7,
    Role.BODY: 0.7,
    Role.PRICE: 0.7,
    Role.BUTTON: 0.85,
    Role.CREDIT: 0.95,
}
PICTURE_PRIOR, GROUP_PRIOR = 0.4, 0.55
FOOTER_LOGO_PRIOR = 0.9
SIDE_BLOCK_WIDTH = 0.72  # of the page, for a block that is alone at one side
MIN_CALLOUT_COUNT = 3  # labels of one picture, from which they flank it
MAX_CONTENT_DISTANCE = 90  # characters between a container and a text that it adopts
MIN_SPLIT_ASPECT, MIN_LINE_ASPECT, MAX_STACK_ASPECT, LANDSCAPE_ASPECT = 1.1, 2.4, 5.0, 1.25
VIOLATION_COST, PICTURE_WEIGHT, MODE_COST, COST_JITTER = 2.0, 0.8, 0.2, 0.25
ALIGNMENT_SWAP_PROBABILITY = 0.4  # with a seed: flush left in a stack, centred beside a picture
EMPTY_CELL_COST = 0.6
PRIOR_WEIGHT = 0.6  # of the parser's predicted height, against the role's prior
PAGE_REGIONS = (CanvasRegion.LEFT, CanvasRegion.RIGHT, CanvasRegion.TOP, CanvasRegion.BOTTOM)
CONVERSE_SIDES = {
    Relation.LEFT: Relation.RIGHT,
    Relation.RIGHT: Relation.LEFT,
    Relation.ABOVE: Relation.BELOW,
    Relation.BELOW: Relation.ABOVE,
}
MIN_BACKDROP_AREA = 0.7  # text may lie over a pinned box that covers more of the canvas
MIN_SHEET_AREA = 0.2
MIN_FREE_SIDE, MAX_RECTANGLES = 0.08, 40
MIN_SECOND_AREA = 0.3  # of the largest free rectangle, for a second one to be used too
REGION_TOLERANCE, CENTER_TOLERANCE = 0.06, 0.12  # from the middle of the page
SNAP_TOLERANCE, MAX_SNAP_DISTANCE = 0.002, 0.2
BISECTION_STEPS, FIT_BACKOFF = 3, 0.99
