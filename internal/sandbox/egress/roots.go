package egress

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"

	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/safefile"
)

const caFilesKey = "egress_ca_files"

// HostRoots returns what verifies a real host. The profile's own authority is not among them.
func HostRoots(s settings.Settings) (*x509.CertPool, error) {
	pool, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("cannot read this system's trusted roots: %w", err)
	}
	roots, err := FileRoots(s)
	pool.AppendCertsFromPEM(roots)
	return pool, err
}

// FileRoots returns the certificates in terminal.egress_ca_files, as PEM. A key beside one is left out.
func FileRoots(s settings.Settings) (roots []byte, err error) {
	for _, file := range s.Egress.CAFiles {
		data, err := safefile.Read(file)
		if err != nil {
			return nil, s.Errorf(caFilesKey, "%w; put the file there, or take it off the list", err)
		}
		certificates, err := parseCertificates(data)
		if err != nil {
			return nil, s.Errorf(caFilesKey, "%s: %w", file, err)
		}
		for _, certificate := range certificates {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
		}
		if len(roots) > safefile.Limit {
			return nil, s.Errorf(caFilesKey, "together the files are %w; list only the roots of your own hosts", safefile.ErrTooLarge)
		}
	}
	return roots, nil
}

// parseCertificates reads DER, as Windows exports it, and PEM, however it was indented or joined.
func parseCertificates(data []byte) ([]*x509.Certificate, error) {
	certificates, err := x509.ParseCertificates(data)
	if err == nil && len(certificates) > 0 {
		return certificates, nil
	}
	const begin = "-----BEGIN CERTIFICATE-----"
	for i, part := range bytes.Split(safefile.Text(data), []byte(begin))[1:] {
		body, _, ended := bytes.Cut(part, []byte("-----END CERTIFICATE-----"))
		der, err := base64.StdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(body), nil))
		if err != nil || !ended {
			return nil, fmt.Errorf("certificate %d is cut short or damaged; copy it again", i+1)
		}
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("certificate %d cannot be used: %w", i+1, err)
		}
		certificates = append(certificates, certificate)
	}
	if len(certificates) == 0 {
		return nil, errors.New("it holds no certificate; give the root in DER, or in PEM, which starts with " + begin)
	}
	return certificates, nil
}
