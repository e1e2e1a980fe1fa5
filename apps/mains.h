#pragma once

namespace fovea {

// Each of these is one whole executable, from its flags to its exit status. A program of your own may register
// networks, backbones or losses and then call one.
int train_main(int argc, char** argv);
int eval_main(int argc, char** argv);
int predict_main(int argc, char** argv);
int export_main(int argc, char** argv);
int experiment_main(int argc, char** argv);
int report_main(int argc, char** argv);
int bench_main(int argc, char** argv);

// All of them as one program, whose first argument says which: `program train --data ...`.
int tools_main(int argc, char** argv);

}  // namespace fovea
