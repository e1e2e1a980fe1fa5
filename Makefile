# A few lines over CMake's presets; docs/install.md has the options. For example:
#   make test PRESET=asan
#   make OPTIONS=-DFOVEA_CUDA=OFF
PRESET = default
BUILD = $(if $(filter default,$(PRESET)),build,build-$(PRESET))

.PHONY: programs demo test deb configure

programs: configure
	cmake --build $(BUILD) --target fovea_programs

demo: programs
	examples/demo/run $(BUILD)/bin $(BUILD)/demo

test: configure
	cmake --build $(BUILD)
	ctest --preset $(PRESET)

deb: programs
	cd $(BUILD) && cpack

configure:
	@cmake/install-packages cmake/packages.txt
	cmake --preset $(PRESET) $(OPTIONS)
