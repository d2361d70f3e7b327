"""The tools and the heartbeat file of the plugin dsh-jev-prune."""
