package auth

import (
	"crypto/sha256"
	_ "embed" // For the sign-in page.
	"encoding/base64"
	"html/template"
	"net/http"
)

// The page carries its own style, so that nothing else has to be served before sign-in.
var (
	//go:embed form.html
	formHTML string
	//go:embed form.css
	formCSS string
)

type form struct {
	Style            template.CSS
	Action, Problem  string
	Password, OpenID bool
}

func (g *Guard) showForm(w http.ResponseWriter, r *http.Request, status int, problem string) {
	sum := sha256.Sum256([]byte(formCSS))
	w.Header().Set("Content-Security-Policy", policy+"; style-src 'sha256-"+base64.StdEncoding.EncodeToString(sum[:])+"'")
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_ = g.form.Execute(w, form{ // Only a write can fail.
		Style: template.CSS(formCSS), Action: "login" + query(r), Problem: problem,
		Password: g.settings.Password != "", OpenID: g.settings.OpenID != nil,
	})
}
