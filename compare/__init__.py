"""Running the engines side by side: metrics, verdict, plots and reports."""
