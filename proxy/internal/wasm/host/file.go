package host

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/tidegate/tidegate/proxy/internal/config"
)

// MaxModuleSize bounds a module's uncompressed size.
const MaxModuleSize config.Size = 64 << 20

// ReadFile returns the uncompressed module at path. Unless expectedDigest is empty, the file's digest must equal it.
func ReadFile(path string, expectedDigest config.Digest) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content, err := readBounded(f)
	if err != nil {
		return nil, err
	}
	if expectedDigest != "" && computeDigest(content) != string(expectedDigest) {
		return nil, fmt.Errorf("the file's SHA-256 digest is %s, but sha256 is %s", computeDigest(content), expectedDigest)
	}
	return Unpack(content)
}

// ReadModule returns the uncompressed module that r contains.
func ReadModule(r io.Reader) ([]byte, error) {
	content, err := readBounded(r)
	if err != nil {
		return nil, err
	}
	return Unpack(content)
}

// Unpack decompresses content if it is gzipped, and checks that the result starts like a WebAssembly module.
func Unpack(content []byte) ([]byte, error) {
	if bytes.HasPrefix(content, []byte("\x1f\x8b")) {
		unzipped, err := gzip.NewReader(bytes.NewReader(content))
		if err == nil {
			content, err = readBounded(unzipped)
		}
		if err != nil {
			return nil, fmt.Errorf("unpack the module: %w", err)
		}
	}
	if !bytes.HasPrefix(content, []byte("\x00asm")) {
		return nil, errors.New("the file is not a WebAssembly module, plain or gzipped")
	}
	return content, nil
}

func readBounded(r io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, int64(MaxModuleSize)+1))
	if len(content) > int(MaxModuleSize) {
		return nil, fmt.Errorf("the module is larger than %v", MaxModuleSize)
	}
	return content, err
}
