#include "fovea/apps/mains.h"

// The build compiles this file once for each executable, and sets FOVEA_MAIN to that executable's function.
int main(int argc, char** argv) { return fovea::FOVEA_MAIN(argc, argv); }
