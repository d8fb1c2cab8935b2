package bundle

// LoadForged is Read without a disk, for files and a SHA256SUMS made to match them.
func LoadForged(files map[string][]byte) (*Bundle, error) {
	files[sumsFile] = sumsOf(files)
	return load(files, nil)
}
