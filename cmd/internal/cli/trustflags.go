package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/source/bundleref"
	"github.com/sbxc/sbxc/internal/source/statement"
)

// SetNonEmpty refuses an empty value, so that an unset shell variable cannot switch a check off.
func SetNonEmpty(field *string, what string) func(string) error {
	return func(value string) error {
		if *field = value; value == "" {
			return errors.New("name " + what)
		}
		return nil
	}
}

// AddDigestFlag adds --digest.
func AddDigestFlag(cmd *cobra.Command, t *bundleref.Trust) {
	cmd.Flags().Func("digest", "accept only the bundle with this `DIGEST`, which sbxc compile prints", func(text string) (err error) {
		t.Digest, err = bundleref.ParseDigest(text)
		return err
	})
}

// AddRequireFlag adds --require.
func AddRequireFlag(cmd *cobra.Command, t *bundleref.Trust) {
	const usage = "with --signers, accept only a bundle whose statement has this `CLAIM`: lint, source[=COMMIT] or boundary[=NAME] (repeatable)"
	cmd.Flags().Func("require", usage, func(text string) error {
		requirement, err := statement.ParseRequirement(text)
		t.Require = append(t.Require, requirement)
		return err
	})
}
