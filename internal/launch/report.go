//go:build linux

package launch

import (
	"encoding/json"
	"fmt"
	"os"
)

// createReport creates the report before the run, so that a bad path costs no work and
// the workload cannot put a link in its place.
func createReport(name string) (*os.File, error) {
	if name == "" {
		return nil, nil
	}
	file, err := os.Create(name)
	if err != nil {
		return nil, fmt.Errorf("cannot write the report: %w", err)
	}
	return file, nil
}

func writeReport(file *os.File, result Result) error {
	if file == nil {
		return nil
	}
	encoder := json.NewEncoder(file)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(struct {
		Version int `json:"version"`
		Result
	}{1, result}); err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	return nil
}
