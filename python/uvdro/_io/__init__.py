"""Files in and out: tables, annotation sheets and saved models."""
