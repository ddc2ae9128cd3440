//===- from-c.c - Partitions and compiles through the C API ---------------===//

#include "attn-c/Compile.h"
#include "mlir-c/BuiltinAttributes.h"

#include <stdio.h>

static const char program[] =
    "attn.mesh @mesh <cp = 2>\n"
    "!x = tensor<1x4x?x16xf32>\n"
    "func.func @main(%x: !x) -> !x {\n"
    "  %q = attn.shard %x <@mesh, [{}, {}, {cp} zigzag, {}]> : !x\n"
    "  %out, %lse = attn.sdpa %q, %q, %q {mask = #attn.mask<causal>}\n"
    "      : (!x, !x, !x) -> (!x, tensor<1x4x?xf32>)\n"
    "  return %out : !x\n"
    "}\n";

static MlirStringRef text(const char *string) {
  return mlirStringRefCreateFromCString(string);
}

static void save(MlirStringRef bytes, void *file) {
  fwrite(bytes.data, 1, bytes.length, file);
}

static void print(MlirStringRef bytes, void *unused) { save(bytes, stdout); }

static bool compile(MlirModule module, const char *targets, const char *path) {
  FILE *file = fopen(path, "wb");
  if (!file) {
    perror(path);
    return false;
  }
  MlirLogicalResult result = attnCompileLibrary(
      module, text(targets), text("model"), text(RUNTIME), save, print, file);
  return fclose(file) == 0 && mlirLogicalResultIsSuccess(result);
}

static bool partition(MlirModule module) {
  MlirPassManager pm = mlirPassManagerCreate(mlirModuleGetContext(module));
  attnBuildShardingPipeline(mlirPassManagerGetAsOpPassManager(pm), AttnRaise);
  MlirLogicalResult result =
      mlirPassManagerRunOnOp(pm, mlirModuleGetOperation(module));
  mlirPassManagerDestroy(pm);
  return mlirLogicalResultIsSuccess(result);
}

static void printInferredAxes(MlirModule module) {
  MlirOperation function = mlirOperationGetNextInBlock(
      mlirBlockGetFirstOperation(mlirModuleGetBody(module)));
  MlirAttribute sharding = mlirDictionaryAttrGetElementByName(
      mlirArrayAttrGetElement(
          mlirOperationGetAttributeByName(function, text("res_attrs")), 0),
      text("attn.sharding"));
  if (!attnAttributeIsASharding(sharding))
    return;
  for (intptr_t i = 0; i < attnShardingGetNumAxes(sharding, 2); ++i) {
    MlirStringRef axis = attnShardingGetAxis(sharding, 2, i);
    printf("The result's rows are split along %.*s.\n", (int)axis.length,
           axis.data);
  }
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: from-c TARGETS LIBRARY\n");
    return 1;
  }
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  attnRegisterCompilerDialects(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  mlirDialectRegistryDestroy(registry);

  MlirModule module = mlirModuleCreateParse(context, text(program));
  bool works = !mlirModuleIsNull(module) && compile(module, argv[1], argv[2]) &&
               partition(module);
  if (works)
    printInferredAxes(module);
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  return !works;
}
