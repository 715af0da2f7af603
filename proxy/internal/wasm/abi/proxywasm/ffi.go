package proxywasm

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/foreign"
)

// The cost of zlib: allocating its state, and each byte of uncompressed data.
const zlibSetupFuel, zlibFuelPerByte = 1_000_000, 50

// callForeignFunction implements proxy_call_foreign_function, for the functions of Envoy and Higress that have an equivalent.
func (w *worker) callForeignFunction(args []uint64) status {
	name, input := w.instance.Bytes(args[0], args[1]), w.instance.Bytes(args[2], args[3])
	var result []byte
	var err error
	switch string(name) {
	case "compress":
		result = w.compress(input)
	case "uncompress":
		result, err = w.uncompress(input)
	case "get_log_level":
		result = binary.LittleEndian.AppendUint32(nil, w.findMinLogLevel())
	case "clear_route_cache": // A changed request is routed again without it.
	default:
		w.env.ReportUnsupported(fmt.Sprintf("foreign function %.64q", name))
		return statusNotFound
	}
	if err != nil || uint32(args[4]) == 0 { // The result pointers are optional.
		return w.checkArgument(err)
	}
	return w.copyToGuest(result, args[4], args[5])
}

func (w *worker) compress(input []byte) []byte {
	w.instance.ChargeFuel(zlibSetupFuel + zlibFuelPerByte*int64(len(input)))
	var output bytes.Buffer
	writer := zlib.NewWriter(&output)
	_, _ = writer.Write(input) // Writes to a bytes.Buffer do not fail.
	_ = writer.Close()
	return output.Bytes()
}

func (w *worker) uncompress(input []byte) ([]byte, error) {
	w.instance.ChargeFuel(zlibSetupFuel + zlibFuelPerByte*int64(len(input)))
	reader, err := zlib.NewReader(bytes.NewReader(input))
	if err != nil {
		return nil, err
	}
	output, err := io.ReadAll(io.LimitReader(reader, foreign.GetMaxWrittenBodySize(w.env)+1))
	w.instance.ChargeFuel(zlibFuelPerByte * int64(len(output)))
	if err != nil {
		return nil, err
	}
	return output, foreign.CheckBodySize(w.env, len(output))
}
