"""Fields that are facts about a node even where they look like numbers: rack 12, driver 535.104."""

import re

ATTRIBUTE_NAME = re.compile(
    r"(?!.*(per_|time|bw|bandwidth|flops|latency))"
    r"(.*_)?(sku|rack|row|slot|pod|zone|room|cabinet|chassis|position|switch|leaf|partition|cluster|site|group|model"
    r"|type|vendor|generation|batch|year|driver|firmware|bios|vbios|bmc|cuda|rocm|torch|ofed|os|version|serial|uuid"
    r"|id|ip|tag|number)|kernel|unit_u|u"
)
