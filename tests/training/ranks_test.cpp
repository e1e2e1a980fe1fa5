#include <algorithm>
#include <csignal>

#include "fovea/autograd/grad.h"
#include "fovea/compiler/compile.h"
#include "tests/training/fixtures.h"

namespace fovea::testing {
namespace {

constexpr bool kWithoutMpi = std::string_view(FOVEA_MPIRUN).empty();

// Open MPI's own traffic and the ranks' both stay on the loopback interface.
std::vector<std::string> mpirun(int ranks) {
  return {FOVEA_MPIRUN,
          "-n",
          std::to_string(ranks),
          "--allow-run-as-root",
          "--oversubscribe",
          "--bind-to",
          "none",
          "--mca",
          "pml",
          "ob1",
          "--mca",
          "btl",
          "self,tcp",
          "--mca",
          "btl_tcp_if_include",
          "lo",
          "--mca",
          "oob_tcp_if_include",
          "lo",
          "--mca",
          "mpi_yield_when_idle",
          "1",
          "--mca",
          "odls_base_sigkill_timeout",
          "0"};
}

// Stands for two ranks that hold the same values.
struct Twins final : Communicator {
  void sum(const void* input, void* output, const TensorSpec& spec, void* /*stream*/) override {
    for (int64_t i = 0; i < spec.shape.count(); ++i)
      static_cast<float*>(output)[i] = 2 * static_cast<const float*>(input)[i];
  }
};

TEST_CASE("a bucket of gradients sets off before the backward pass ends") {
  const Tensors weights{Random(1).normal({3, 3}).to({}), Random(2).normal({3, 3}).to({}),
                        Random(3).normal({3, 3}).to({})};
  const auto gradients = [&](const Tensor& x) {
    return grad(sum(matmul(tanh(matmul(tanh(matmul(x, weights[0])), weights[1])), weights[2])), weights);
  };
  const Tensor x = Random(4).normal({2, 3}).to({});
  for (const bool tuned : {true, false}) {
    const Ranks ranks{std::make_shared<Twins>()};
    auto summed = compile([&](const Tensor& in) { return all_reduce_gradients(gradients(in), ranks, 40); },
                          {.tuned_kernels = tuned});
    const Tensors results = summed(x);
    for (size_t i = 0; i < 3; ++i) CHECK(amax(abs(results[i] - 2 * gradients(x)[i])).item() < 1e-5);

    const std::vector<Step>& steps = summed.program({x.spec()}).steps;
    const auto first_sum = std::find_if(steps.begin(), steps.end(), [&](const Step& step) {
      return step.primitive->name() == (tuned ? "begin_sum" : "all_reduce");
    });
    CHECK(std::any_of(first_sum, steps.end(), [](const Step& step) { return step.multiply_adds() > 0; }));
  }
}

TEST_CASE("two ranks with uneven shares compute one rank's steps, and a run resumes on another number of ranks" *
          doctest::skip(kWithoutMpi)) {
  TinyRun run;
  run.options.recipe = {.batch = 3, .optimizer = "sgd", .lr = 0.1};
  run.options.resume = true;
  run.train("one");
  run.options.epochs = 1;
  run.train("mixed");
  run.options.epochs = 2;
  Process job(mpirun(2) + run.command("mixed"));
  const int status = job.wait();
  INFO(job.errors());
  REQUIRE(status == 0);
  CHECK_HOLDS(job.errors(), "2 ranks");
  CHECK(job.errors().find("Epoch 2/2") == job.errors().rfind("Epoch 2/2"));
  run.options.epochs = 3;
  run.train("mixed");
  // The checkpoint holds the weights, the batch-norm statistics, the momentum and each step's loss.
  CHECK(largest_difference(run.folder / "one/resume.safetensors", run.folder / "mixed/resume.safetensors") < 1e-5);
}

TEST_CASE("more ranks than samples in a batch are refused" * doctest::skip(kWithoutMpi)) {
  TinyRun run;
  run.options.recipe.batch = 1;
  Process job(mpirun(2) + run.command("run"));
  CHECK(job.wait() == 2);
  CHECK_HOLDS(job.errors(), "2 ranks are more than the 1 sample of a batch");
}

TEST_CASE("ranks whose launcher MPI does not know are refused, and do not each train alone" *
          doctest::skip(kWithoutMpi)) {
  TinyRun run;
  const std::vector<std::string> foreign = {"/usr/bin/env", "PMI_SIZE=2", "OMPI_MCA_ess_singleton_isolated=1",
                                            "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self"};
  Process job(foreign + run.command("run"));
  CHECK(job.wait() == 1);
  CHECK_HOLDS(job.errors(), "2 ranks were started, but MPI finds 1");
  CHECK_FALSE(fs::exists(run.folder / "run"));
}

TEST_CASE("a rank that dies or is stopped ends the job, with its checkpoint whole" * doctest::skip(kWithoutMpi)) {
  for (const int signal : {SIGKILL, SIGTERM}) {
    TinyRun run;
    run.options.epochs = 1'000'000;
    // Each rank notes its process id, and then becomes the program.
    const std::string script =
        fmt::format(R"(echo $$ > "{}/rank$OMPI_COMM_WORLD_RANK"; exec "$0" "$@")", run.folder.path().string());
    Process job(mpirun(2) + std::vector<std::string>{"sh", "-c", script} + run.command("run"));
    job.wait_for(run.folder / "run/model.safetensors");
    kill(std::stoi(read_file(run.folder / "rank1")), signal);
    CHECK(job.wait() != 0);
    // mpirun does not wait for a rank that it has killed, which holds the folder's lock until it is gone.
    REQUIRE(Process({"/usr/bin/flock", "--timeout", "20", (run.folder / "run/.lock").string(), "true"}).wait() == 0);
    const int64_t steps = run.checkpoint("run").history.steps();
    if (signal == SIGTERM) CHECK(read_log(run.folder / "run/log.csv").steps() == steps);
    run.options.resume = true;
    run.options.steps = steps + 2;
    CHECK(run.train("run").steps == steps + 2);
  }
}

}  // namespace
}  // namespace fovea::testing
