//===- Modules.cpp - CUDA's modules and launches --------------------------===//

#include "Driver/Driver.h"
#include "Machine/Launch.h"
#include "PTX/KernelBuilder.h"
#include "Profile/Counting.h"
#include "Profile/TimeModel.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

using namespace attn::sim;

struct CUfunc_st {
  CUcontext context;
  Kernel kernel;
  unsigned dynamicSharedLimit;
  /// A graph may outlive the module of its kernels.
  bool isUnloaded = false;
  /// What runs in place of the kernel, for a profile.
  std::optional<SlicedKernel> slice = std::nullopt;
};

struct CUmod_st {
  CUcontext context;
  std::map<std::string, CUfunction> functions = {};
  std::vector<uint64_t> variables = {};
};

static Handles<CUfunc_st> &getFunctions() {
  return getGlobal<Handles<CUfunc_st>>();
}
static Handles<CUmod_st> &getModules() {
  return getGlobal<Handles<CUmod_st>>();
}

/// That of CUDA 13.0, which the stand-in claims to be.
static constexpr unsigned newestPtxVersion = 90;

static bool isBinary(const char *image) {
  const char *elf = "\177ELF", *fatbin = "\x50\xED\x55\xBA";
  return std::strncmp(image, elf, 4) == 0 ||
         std::strncmp(image, fatbin, 4) == 0;
}

/// Returns the capability that the module's code may assume.
static unsigned checkTarget(const ModuleSyntax &syntax, const Chip &chip) {
  auto format = [](unsigned version) {
    return concat(version / 10, '.', version % 10);
  };
  if (syntax.version > newestPtxVersion)
    fail(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, ".version ",
         format(syntax.version), " is newer than ", format(newestPtxVersion));
  std::string_view name = syntax.target;
  bool isSpecific = name.ends_with('a') || name.ends_with('f');
  const Chip *target = findChip(name.substr(0, name.size() - isSpecific));
  if (!target)
    fail(CUDA_ERROR_INVALID_PTX, "unsupported .target ", name);
  unsigned firstVersion =
      std::max(target->firstPtxVersion, isSpecific ? 80u : 0u);
  if (syntax.version < firstVersion)
    fail(CUDA_ERROR_INVALID_PTX, ".target ", name, " needs .version ",
         format(firstVersion), ", not ", format(syntax.version));
  if (isSpecific ? target != &chip : target->capability > chip.capability)
    fail(CUDA_ERROR_INVALID_PTX, ".target ", name, " does not run on ",
         chip.name);
  return target->capability;
}

static uint64_t createVariable(GlobalMemory &memory, unsigned device,
                               const Variable &variable) {
  uint64_t address = memory.allocate(device, variable.bytes);
  if (!address)
    decline(CUDA_ERROR_OUT_OF_MEMORY);
  std::byte *bytes = memory.translate(address, variable.bytes);
  std::memset(bytes, 0, variable.bytes);
  for (const Literal &literal : variable.initializer) {
    uint64_t value = literal.encodeAs(variable.type);
    std::memcpy(bytes, &value, variable.type.getBytes());
    bytes += variable.type.getBytes();
  }
  return address;
}

static CUmodule loadModule(Driver &driver, const char *image) {
  CUmod_st module{driver.getCurrentContext()};
  if (isBinary(image))
    decline(CUDA_ERROR_NO_BINARY_FOR_GPU);
  ModuleSyntax syntax = parseModule(image);
  ModuleContext context{syntax, checkTarget(syntax, *module.context->chip), {}};
  for (const Variable &variable : syntax.variables)
    if (variable.space == Space::Global)
      module.variables.push_back(
          context.globalAddresses[variable.name] =
              createVariable(driver.memory, module.context->device, variable));
  for (const Function &function : syntax.functions) {
    if (!function.isKernel)
      continue;
    Kernel kernel = KernelBuilder::build(context, function);
    unsigned limit = defaultSharedLimit - kernel.staticSharedBytes;
    module.functions[function.name] =
        getFunctions().add({module.context, std::move(kernel), limit});
    if (driver.settings.isProfiling)
      module.functions[function.name]->slice = buildSlice(context, function);
  }
  return getModules().add(std::move(module));
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image,
                            unsigned optionCount, CUjit_option *options,
                            void **values) {
  auto getOption = [&](CUjit_option option) {
    size_t index = std::find(options, options + optionCount, option) - options;
    return index < optionCount ? values[index] : nullptr;
  };
  return callDriver(__func__, [&](Driver &driver) {
    try {
      *module = loadModule(driver, static_cast<const char *>(image));
    } catch (const Fault &fault) {
      if (auto *log = static_cast<char *>(getOption(CU_JIT_ERROR_LOG_BUFFER)))
        std::snprintf(log,
                      reinterpret_cast<size_t>(
                          getOption(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)),
                      "%s", fault.message.c_str());
      throw;
    }
  });
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}

CUresult cuModuleUnload(CUmodule module) {
  return callDriver(__func__, [&](Driver &driver) {
    driver.drain(getModules().get(module)->context);
    for (const auto &[name, function] : module->functions) {
      function->isUnloaded = true;
      getFunctions().remove(function);
    }
    for (uint64_t address : module->variables)
      driver.memory.free(address);
    getModules().remove(module);
  });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  return callDriver(__func__, [&](Driver &) {
    if (!getModules().get(module)->functions.contains(name))
      decline(CUDA_ERROR_NOT_FOUND);
    *function = module->functions[name];
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute,
                            int value) {
  return callDriver(__func__, [&](Driver &) {
    const Chip &chip = *getFunctions().get(function)->context->chip;
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
      return;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
      fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported attribute ", int(attribute));
    const Kernel &kernel = function->kernel;
    if (int64_t bytes = int64_t(value) + kernel.staticSharedBytes;
        value < 0 || bytes > chip.sharedPerBlock)
      fail(CUDA_ERROR_INVALID_VALUE, "kernel '", kernel.name, "': ", bytes,
           " bytes of shared memory are beyond the limit of ",
           chip.sharedPerBlock, " on ", chip.name);
    function->dynamicSharedLimit = value;
  });
}

/// An overlap with the kernel ahead is only a permission, and is not used.
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                          void **arguments, void **extra) {
  for (const CUlaunchAttribute &each :
       std::span(config->attrs, config->numAttrs))
    if (each.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      return callDriver(__func__, [&](Driver &) {
        fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported attribute ", int(each.id));
      });
  return cuLaunchKernel(function, config->gridDimX, config->gridDimY,
                        config->gridDimZ, config->blockDimX, config->blockDimY,
                        config->blockDimZ, config->sharedMemBytes,
                        config->hStream, arguments, extra);
}

static void profileLaunch(Driver &driver, const CUfunc_st &function,
                          const Launch &launch) {
  if (driver.isProfiled())
    driver.record(modelLaunch(launch, countLaunch(launch, *function.slice),
                              *function.context->chip,
                              driver.settings.multiprocessors));
  // The integers that it leaves may steer a kernel that is profiled.
  else if (function.slice->isIntegerOnly)
    countLaunch(launch, *function.slice);
}

CUresult cuLaunchKernel(CUfunction handle, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes,
                        CUstream streamHandle, void **arguments, void **extra) {
  return callDriver(__func__, [&](Driver &driver) {
    std::shared_ptr<CUfunc_st> function = getFunctions().get(handle);
    const Kernel &kernel = function->kernel;
    CUstream stream = driver.getStream(streamHandle);
    if (function->context != stream->context)
      fail(CUDA_ERROR_INVALID_HANDLE, "kernel '", kernel.name,
           "' and the stream are on different devices");
    if (extra || (!arguments && !kernel.parameters.empty()))
      fail(CUDA_ERROR_NOT_SUPPORTED,
           "arguments must come as an array of pointers");

    Launch launch{
        kernel,
        {{gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes},
        std::vector<std::byte>(kernel.parameterBytes),
        driver.memory,
        stream->context->reachableDevices,
        driver.settings.seed,
        driver.settings.wantsStatistics};
    checkLaunchShape(kernel, launch.shape, function->dynamicSharedLimit);
    for (auto [offset, bytes] : kernel.parameters)
      std::memcpy(&launch.parameters[offset], *arguments++, bytes);

    driver.enqueue(stream, [&driver, function, launch = std::move(launch)] {
      if (function->isUnloaded)
        fail(CUDA_ERROR_ILLEGAL_ADDRESS, "kernel '", function->kernel.name,
             "' runs after its module was unloaded");
      if (function->slice)
        return profileLaunch(driver, *function, launch);
      KernelStatistics statistics = runLaunch(launch);
      if (launch.wantsStatistics)
        driver.journal.addLaunch(function->kernel.name, statistics);
    });
  });
}
