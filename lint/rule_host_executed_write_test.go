package lint_test

import "testing"

func TestHostExecutedWrite(t *testing.T) {
	r := ruleTest{t, "host-executed-write"}
	r.fires("write ./.git/hooks/pre-commit", paths(`write = ["./"]`))
	r.fires("write ./.git/config", paths(`write = ["./"]; protect = ["./.git/hooks"]`))
	r.fires("write ./lib/.git/hooks/pre-commit", paths(`write = ["./lib/.git"]`))
	r.fires("write ~/.bashrc", paths(`write = ["~/.bashrc"]`))
	r.fires("write ~/.config/fish/config.fish", paths(`write = ["~/.config"]`))
	r.fires("write ~/.local/bin/tool", paths(`write = ["~/.local/bin/tool"]`))
	r.fires("write ~/.npm/_npx", paths(`write = ["~/.npm"]`))
	r.fires("write /etc/cron.d", paths(`write = ["/etc/cron.d"]`))
	r.fires("write /usr/bin/ls", paths(`write = ["/bin"]`))
	r.fires("write ./.husky/pre-push", paths(`write = ["./.husky"]; protect = ["./.husky/*"]; except = ["./.husky/pre-push"]`))
	r.fires("write ./.vscode/tasks.json", withRepo+paths(`write = ["./"]; except = ["./.vscode"]`))
	r.fires("write ./.git/hooks/pre-commit", paths(`write = ["./"]; approve = ["./.git/hooks"]`))
	r.quiet(paths(`write = ["./.git"]; git = ["./"]`))
	r.quiet(withRepo + paths(`write = ["./"]`))
	r.quiet(paths(`write = ["./src", "~/notes"]`))
	r.quiet(paths(`state = ["~/.npm"]`))
	r.quiet(paths(`write = ["~/"]`))
}
