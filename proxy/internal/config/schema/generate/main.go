// Generate writes the configuration's JSON Schema and its reference page from the
// struct tags and field comments of package config.
package main

import (
	"errors"
	"log"
	"os"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: generate CONFIG-SOURCE-DIRECTORY SCHEMA-FILE MARKDOWN-FILE")
	}
	docs, err := readFieldDocs(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	schemaJSON, err := docs.renderSchema()
	if err != nil {
		log.Fatal(err)
	}
	err = errors.Join(os.WriteFile(os.Args[2], schemaJSON, 0o644), os.WriteFile(os.Args[3], docs.renderReference(), 0o644))
	if err != nil {
		log.Fatal(err)
	}
}
