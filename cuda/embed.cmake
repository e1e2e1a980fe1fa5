# Writes OUTPUT, which defines cuda::kernel_files() with the text of each of FILES.
set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"fovea/cuda/kernel.h\"

std::span<const fovea::cuda::KernelFile> fovea::cuda::kernel_files() {
  static constexpr KernelFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
