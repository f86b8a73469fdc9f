"""The valve board: wire protocol, firmware and the host end of the link."""
