# This folder only directs work that is done elsewhere, so optimising it harder would just slow the build.
set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -O1)
