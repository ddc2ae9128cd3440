//===- Errors.cpp - Names of CUDA's statuses ------------------------------===//

#include <cuda.h>

namespace {
struct Status {
  CUresult value;
  const char *name, *description;
};
} // namespace

#define STATUS(value, description) {value, #value, description}

/// Those that the stand-in can return.
static constexpr Status statuses[] = {
    STATUS(CUDA_SUCCESS, "no error"),
    STATUS(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    STATUS(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    STATUS(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialised"),
    STATUS(CUDA_ERROR_NO_DEVICE, "there is no device"),
    STATUS(CUDA_ERROR_INVALID_DEVICE, "no such device"),
    STATUS(CUDA_ERROR_INVALID_CONTEXT, "invalid context"),
    STATUS(CUDA_ERROR_NO_BINARY_FOR_GPU, "the image does not suit the device"),
    STATUS(CUDA_ERROR_INVALID_PTX, "the PTX was refused"),
    STATUS(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is too new"),
    STATUS(CUDA_ERROR_INVALID_HANDLE, "invalid handle"),
    STATUS(CUDA_ERROR_ILLEGAL_STATE, "the object is in the wrong state"),
    STATUS(CUDA_ERROR_NOT_FOUND, "no such symbol"),
    STATUS(CUDA_ERROR_NOT_READY, "the work is not finished"),
    STATUS(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel used an illegal address"),
    STATUS(CUDA_ERROR_LAUNCH_TIMEOUT, "the work would never finish"),
    STATUS(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, "the peer is reachable"),
    STATUS(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a kernel misused an instruction"),
    STATUS(CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel used a misaligned address"),
    STATUS(CUDA_ERROR_LAUNCH_FAILED, "a kernel failed"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed in a capture"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture has failed"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_MERGE, "two captures would merge"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "no capture began there"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a fork was not joined"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a wait leaves the capture"),
    STATUS(CUDA_ERROR_CAPTURED_EVENT, "the event is of a capture"),
    STATUS(CUDA_ERROR_NOT_SUPPORTED, "not supported by the simulator")};

static CUresult describe(CUresult value, const char *Status::*field,
                         const char **text) {
  *text = nullptr;
  for (const Status &status : statuses)
    if (status.value == value)
      *text = status.*field;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult value, const char **text) {
  return describe(value, &Status::name, text);
}

CUresult cuGetErrorString(CUresult value, const char **text) {
  return describe(value, &Status::description, text);
}
