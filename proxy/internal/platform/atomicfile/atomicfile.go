// Package atomicfile replaces files atomically, so that no reader sees a partial write.
package atomicfile

import (
	"crypto/rand"
	"io/fs"
	"os"
)

// Write replaces the file at path, or creates it with the given mode.
func Write(path string, content []byte, mode fs.FileMode) error {
	temporaryPath := path + "." + rand.Text()
	defer os.Remove(temporaryPath)
	if err := os.WriteFile(temporaryPath, content, mode); err != nil {
		return err
	}
	return os.Rename(temporaryPath, path)
}
