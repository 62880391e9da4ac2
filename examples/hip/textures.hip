// SPDX-License-Identifier: GPL-2.0
/* Textures and surfaces: their shapes, formats, address modes and filters. */
#include <cmath>

#include "check.h"

constexpr int width = 150, height = 70, depth = 9, plane = width * height;

__host__ __device__ static float texel(int x, int y = 0, int z = 0)
{
	return x + 256 * y + 65536 * z;
}

/* Has a kernel compute @fetch for each index, and the CPU @expected. */
template <typename Fetch> __global__ void gather(float *out, int count, Fetch fetch)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;

	if (i < count)
		out[i] = fetch(i);
}

template <typename Fetch, typename Expected>
static void compare(const char *name, int count, Fetch fetch, Expected expected)
{
	DeviceArray<float> out(count);

	gather<<<(count + 255) / 256, 256>>>(out.data, count, fetch);
	std::vector<float> got = out.download();
	for (int i = 0; i < count; i++) {
		if (std::fabs(got[i] - expected(i)) > 1e-6) {
			fprintf(stderr, "%s: %g at %d, and not %g\n", name, got[i], i, (double)expected(i));
			exit(1);
		}
	}
	printf("%s: ok\n", name);
}

static hipTextureObject_t texture_of(hipResourceDesc resource, hipTextureDesc sampling = {},
				     hipTextureAddressMode mode = hipAddressModeClamp)
{
	hipTextureObject_t object;

	sampling.addressMode[0] = sampling.addressMode[1] = sampling.addressMode[2] = mode;
	HIP(hipCreateTextureObject(&object, &resource, &sampling, nullptr));
	return object;
}

template <typename T> static hipResourceDesc array_of(std::vector<T> texels, int layers = 0)
{
	hipChannelFormatDesc format = hipCreateChannelDesc<T>();
	hipResourceDesc resource = { hipResourceTypeArray };
	hipMemcpy3DParms copy = {};

	HIP(hipMalloc3DArray(&resource.res.array.array, &format, make_hipExtent(width, height, layers),
			     hipArraySurfaceLoadStore));
	copy.srcPtr = make_hipPitchedPtr(texels.data(), width * sizeof(T), width, height);
	copy.dstArray = resource.res.array.array;
	copy.extent = make_hipExtent(width, height, layers ?: 1);
	copy.kind = hipMemcpyHostToDevice;
	HIP(hipMemcpy3D(&copy));
	return resource;
}

static void linear_memory(const std::vector<float> &texels)
{
	hipResourceDesc flat = { hipResourceTypeLinear }, rows = { hipResourceTypePitch2D };
	auto &pitched = rows.res.pitch2D;

	pitched = { nullptr, hipCreateChannelDesc<float>(), width, height };
	HIP(hipMallocPitch(&pitched.devPtr, &pitched.pitchInBytes, width * sizeof(float), height));
	HIP(hipMemcpy2D(pitched.devPtr, pitched.pitchInBytes, texels.data(), width * sizeof(float),
			width * sizeof(float), height, hipMemcpyHostToDevice));
	flat.res.linear = { pitched.devPtr, pitched.desc, width * sizeof(float) };

	compare("linear memory", width, [t = texture_of(flat)] __device__(int i) { return tex1Dfetch<float>(t, i); },
		[](int i) { return texel(i); });
	compare("pitched memory", plane,
		[t = texture_of(rows)] __device__(int i) { return tex2D<float>(t, i % width + .5f, i / width + .5f); },
		[](int i) { return texel(i % width, i / width); });
}

/* Along row 1, from one width before the image to one beyond it. */
static void address_modes(hipResourceDesc array)
{
	hipTextureDesc normalized = {};

	normalized.normalizedCoords = true;
	auto across = [&](const char *name, hipTextureAddressMode mode, auto expected) {
		compare(name, 3 * width, [t = texture_of(array, normalized, mode)] __device__(int i) {
			return tex2D<float>(t, (i + .5f) / width - 1, 1.5f / height);
		}, expected);
	};
	across("clamp", hipAddressModeClamp, [](int i) { return texel(std::min(std::max(i - width, 0), width - 1), 1); });
	across("wrap", hipAddressModeWrap, [](int i) { return texel(i % width, 1); });
	across("mirror", hipAddressModeMirror,
	       [](int i) { return texel(i / width == 1 ? i % width : width - 1 - i % width, 1); });
	across("border", hipAddressModeBorder, [](int i) { return i / width == 1 ? texel(i % width, 1) : 0; });
}

static void normalized_bytes()
{
	std::vector<uchar4> texels(plane);
	hipTextureDesc sampling = {};

	for (int i = 0; i < plane; i++)
		texels[i] = make_uchar4(1, 2, i % 256, 4);
	sampling.readMode = hipReadModeNormalizedFloat;
	compare("normalized bytes", plane, [t = texture_of(array_of(texels), sampling)] __device__(int i) {
		return tex2D<float4>(t, i % width + .5f, i / width + .5f).z;
	}, [](int i) { return i % 256 / 255.f; });
}

__global__ void negate(hipSurfaceObject_t surface)
{
	float value;

	surf2Dread(&value, surface, threadIdx.x * sizeof(float), blockIdx.x);
	surf2Dwrite(-value, surface, threadIdx.x * sizeof(float), blockIdx.x);
}

static void surface(hipResourceDesc array)
{
	std::vector<float> texels(plane);
	hipSurfaceObject_t surface;

	HIP(hipCreateSurfaceObject(&surface, &array));
	negate<<<height, width>>>(surface);
	HIP(hipMemcpy2DFromArray(texels.data(), width * sizeof(float), array.res.array.array, 0, 0,
				 width * sizeof(float), height, hipMemcpyDeviceToHost));
	for (int i = 0; i < plane; i++)
		REQUIRE(texels[i] == -texel(i % width, i / width));
	puts("surface: ok");
}

int main()
{
	std::vector<float> texels(plane * depth);
	hipTextureDesc blend = {};

	for (int i = 0; i < plane * depth; i++)
		texels[i] = texel(i % width, i / width % height, i / plane);
	hipResourceDesc array = array_of(texels), volume = array_of(texels, depth);

	linear_memory(texels);
	compare("volume", plane * depth, [t = texture_of(volume)] __device__(int i) {
		return tex3D<float>(t, i % width + .5f, i / width % height + .5f, i / plane + .5f);
	}, [&](int i) { return texels[i]; });
	blend.filterMode = hipFilterModeLinear;
	compare("linear filter", width - 1,
		[t = texture_of(array, blend)] __device__(int i) { return tex2D<float>(t, i + .75f, 3); },
		[](int i) { return (texel(i, 2) + texel(i, 3)) / 2 + .25f; });
	address_modes(array);
	normalized_bytes();
	surface(array);
}
